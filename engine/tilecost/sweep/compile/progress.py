"""How far a sweep has come and how long the rest will take, for a progress bar and for whoever may call a stop."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import count
from types import TracebackType
from typing import Any

import numpy as np

QUIET_SECONDS = 1.0  # shorter work shows no bar
SETTLED_SECONDS = 0.3  # an estimate from less work is mostly of setting up

Report = Callable[[float], None]  # hears what share of a chunk is done, and raises `Stopped` if the rest is unwanted


class Stopped(BaseException):
    """Unwinds a chunk's work."""


class Progress:
    """With `shown=None`, only long work at a terminal or in a notebook shows a bar. Leaving it stops all work."""

    def __init__(self, rows: int, shown: bool | None) -> None:
        self.too_long: Callable[[float], bool] | None = None  # if the rest is, the work stops
        self._rows, self._shown, self._bar = rows, shown, None
        self._finished: dict[range, float] = {}
        self._running: dict[range, float] = {}
        self._opened = self._began = time.monotonic()
        self._done_before, self._is_stopped, self._is_compiling = 0.0, False, False
        self._estimate: float | None = None  # the latest, of the seconds left

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.stop()
        if kind is None and (self._shown or self._bar):
            self._show()
        if self._bar:
            self._bar.stop()

    def prepare(self) -> None:
        """Load what a bar needs. Once threads are busy, that would take seconds."""
        if self._shown or (self._shown is None and getattr(sys.stderr, "isatty", bool)()):
            import_module("rich.progress")

    def begin(self, *, after_compiling: bool) -> None:
        """The rest runs at a new pace. A chunk that was under way starts again."""
        self._running, self._is_stopped = {}, False
        self._finished = {range(0): sum(self._finished.values())}
        self._began, self._done_before = time.monotonic(), self._done()
        self._is_compiling = after_compiling

    def report(self, chunk: range, share: float) -> None:
        if self._is_stopped:
            raise Stopped
        self._running[chunk] = share * len(chunk)

    def finish(self, chunk: range) -> None:
        self._running.pop(chunk, None)
        self._finished[chunk] = len(chunk)

    def reach(self, rows: int) -> None:
        """For work that is done in the caller's thread."""
        self._finished = {range(rows): rows}
        self.look()

    def stop(self) -> None:
        self._is_stopped = True

    def look(self) -> None:
        """Call this often, from the caller's thread."""
        self._update_estimate()
        if self.too_long and self.too_long(self._estimate or 0):
            self.stop()
        if self._shown or (self._shown is None and time.monotonic() - self._opened > QUIET_SECONDS):
            self._show()

    def _done(self) -> float:
        return sum([*self._finished.values()]) + sum([*self._running.values()])  # copies, as other threads write

    def _update_estimate(self) -> None:
        seconds = time.monotonic() - self._began
        if seconds < SETTLED_SECONDS or (done := self._done()) <= self._done_before:
            return
        if self._is_compiling:  # that is over now, and says nothing of the pace
            self._began, self._done_before, self._is_compiling = time.monotonic(), done, False
        else:
            self._estimate = seconds * (self._rows - done) / (done - self._done_before)

    def _show(self) -> None:
        if self._bar is None:
            self._bar = _started_bar(self._rows, always=bool(self._shown))
            self._shown = self._bar is not None
        if self._bar is not None:
            words = "preparing" if self._estimate is None else f"about {duration(self._estimate)} left"
            self._bar.update(
                self._bar.task_ids[0], completed=self._done(), left="" if self._done() >= self._rows else words
            )


_listeners: dict[int, Report] = {}
_numbers = count()


@contextmanager
def listening(report: Report) -> Iterator[np.int32]:
    """Gives a number by which compiled code can reach `report`."""
    number = next(_numbers) % 2**31
    _listeners[number] = report
    try:
        yield np.int32(number)
    finally:
        del _listeners[number]


def tell(listener: Any, share: Any) -> np.bool_:
    """Whether the work should go on."""
    try:
        _listeners[int(listener)](float(share))
    except Stopped:
        return np.False_
    return np.True_


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def _started_bar(total: int, *, always: bool) -> Any:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    if not (always or console.is_terminal or console.is_jupyter):
        return None
    columns = "{task.description}", progress.BarColumn(), progress.TaskProgressColumn(), "{task.fields[left]}"
    bar = progress.Progress(
        *columns, console=console, transient=not always, redirect_stdout=False, redirect_stderr=False
    )
    bar.add_task("tilecost", total=total, left="preparing")
    bar.start()
    return bar
