"""Runs a sweep's chunks on every core or device, where they can be watched and stopped."""

import ctypes
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from threading import Event, Thread
from typing import Any

from tilecost.sweep.compile.progress import Progress, Report, Stopped

Work = Callable[[range, Any, Report], None]  # the rows of a chunk, a device, and whom to tell how far it has come

LOOK_EVERY = 0.05  # seconds
GRACE = 0.5  # seconds for which an interrupt waits for threads, once they are asked to stop and again once told


def chunks_of(rows: int, chunk_rows: int) -> list[range]:
    return [range(start, min(start + chunk_rows, rows)) for start in range(0, rows, chunk_rows)]


def run_chunks(
    work: Work, chunks: Sequence[range], workers: Sequence[Any], progress: Progress, *, compiles: bool
) -> list[range]:
    """Call `work` for every chunk, and give those that were left when `progress` called a stop.

    Work that `compiles` stays for seconds where an interrupt cannot reach it, so it always gets a thread of its own.
    """
    waiting, left, errors = deque(chunks), set(chunks), []

    def next_chunk() -> range | None:
        try:
            return waiting.popleft()
        except IndexError:
            return None

    def serve(device: Any, report: Callable[[range, float], None]) -> None:
        try:
            for chunk in iter(next_chunk, None):
                report(chunk, 0)
                work(chunk, device, partial(report, chunk))
                left.remove(chunk)
                progress.finish(chunk)
        except Stopped:
            pass
        except Exception as error:
            errors.append(error)
            progress.stop()

    def look_and_report(chunk: range, share: float) -> None:
        progress.look()
        progress.report(chunk, share)

    progress.begin(after_compiling=compiles)
    if min(len(chunks), len(workers)) <= 1 and not compiles:
        serve(workers[0], look_and_report)
    else:
        _run_aside([partial(serve, device, progress.report) for device in workers[: len(chunks)]], progress)
    if errors:
        raise errors[0]
    return [chunk for chunk in chunks if chunk in left]


def import_aside(module: str, progress: Progress) -> None:
    """Meanwhile the bar moves, and an interrupt cannot be lost in the module's own code."""

    def load() -> None:
        with suppress(Exception):  # the caller's own import will raise it
            import_module(module)

    if module not in sys.modules:
        progress.begin(after_compiling=True)
        _run_aside([load], progress, may_be_cut=False)


def _run_aside(tasks: Sequence[Callable[[], None]], progress: Progress, *, may_be_cut: bool = True) -> None:
    """Each in a thread, which does not keep the process alive. Python can abort if it exits while one traces."""

    def run(task: Callable[[], None], done: Event) -> None:
        with suppress(Stopped):
            try:
                task()
            finally:
                done.set()

    progress.prepare()
    events = [Event() for _ in tasks]
    threads = [Thread(target=run, args=pair, name="tilecost", daemon=True) for pair in zip(tasks, events, strict=True)]
    try:
        for thread in threads:
            thread.start()
        for done in events:
            while not done.wait(LOOK_EVERY):
                progress.look()
    except BaseException:
        progress.stop()
        _wait_briefly(events)
        for thread, done in zip(threads, events, strict=True):
            if may_be_cut and thread.ident and not done.is_set():
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(Stopped))
        _wait_briefly(events)
        raise


def _wait_briefly(events: Sequence[Event]) -> None:
    deadline = time.monotonic() + GRACE
    for done in events:
        done.wait(max(deadline - time.monotonic(), 0))
