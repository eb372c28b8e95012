"""Runs a sweep's chunks on every core or device, where they can be watched and stopped."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tilecost.sweep.compile.progress import Progress, Report, Stopped

Work = Callable[[range, Any, Report], None]  # the rows of a chunk, a device, and whom to tell how far it has come

LOOK_EVERY = 0.05  # seconds


def chunks_of(rows: int, chunk_rows: int) -> list[range]:
    return [range(start, min(start + chunk_rows, rows)) for start in range(0, rows, chunk_rows)]


def run_chunks(
    work: Work, chunks: Sequence[range], workers: Sequence[Any], progress: Progress, *, blocking: bool
) -> list[range]:
    """Call `work` for every chunk, and give those that were left when `progress` called a stop.

    Work that is `blocking` stays for seconds where an interrupt cannot reach it, as a compiler does. So it always gets
    a thread of its own, which does not keep the process alive.
    """
    waiting, left, errors = deque(chunks), set(chunks), []

    def serve(device: Any, report: Callable[[range, float], None]) -> None:
        try:
            while True:
                try:
                    chunk = waiting.popleft()
                except IndexError:
                    return
                report(chunk, 0)
                work(chunk, device, partial(report, chunk))
                left.remove(chunk)
                progress.finish(chunk)
        except Stopped:
            pass
        except Exception as error:
            errors.append(error)
            progress.stop()

    def report_and_look(chunk: range, share: float) -> None:
        progress.look()
        progress.report(chunk, share)

    progress.begin()
    if min(len(chunks), len(workers)) <= 1 and not blocking:
        serve(workers[0], report_and_look)
    else:
        threads = [
            threading.Thread(target=serve, args=(one, progress.report), daemon=True) for one in workers[: len(chunks)]
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive():
                thread.join(LOOK_EVERY)
                progress.look()
    if errors:
        raise errors[0]
    return [chunk for chunk in chunks if chunk in left]
