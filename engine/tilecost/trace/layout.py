"""Which events a viewer shows, and where it puts them so that no slice hides another."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from tilecost.checks import whole_numbers
from tilecost.errors import InputError

TRACK = ["cta", "group", "lane"]


def of_ctas(trace: xr.Dataset, ctas: ArrayLike) -> xr.Dataset:
    """The events of these CTAs, each of which must have some."""
    wanted, present = whole_numbers(ctas, "cta", minimum=0), np.unique(trace["cta"].values)
    if len(absent := np.setdiff1d(wanted, present)):
        some = ", ".join(map(str, present[:8])) + (f" … {present[-1]}" if len(present) > 8 else "")
        raise InputError(f"CTA {absent[0]} has no events. Those that have: {some or 'none'}.")
    return trace.isel(event=np.isin(trace["cta"].values, wanted))


def laid_out(trace: xr.Dataset) -> pd.DataFrame:
    """The events by track and start, indexed by position, with an `end`, a `sheet` and a `depth` on that sheet.

    Slices on one sheet nest properly. One that crosses another moves to a further sheet of its track. A negative
    duration, which a faulty kernel can record, ends where it starts.
    """
    columns = (*TRACK, "name", "start", "duration", "payload", "instant")
    events = pd.DataFrame({column: trace[column].values for column in columns})
    events["end"] = events["start"] + events["duration"].clip(lower=0)
    events = events.sort_values([*TRACK, "start", "end"], ascending=[True] * 4 + [False])
    places = []
    open_ends: dict[tuple[int, ...], list[list[int]]] = {}
    for *track, start, end in events[[*TRACK, "start", "end"]].to_numpy().tolist():
        places.append(_place(open_ends.setdefault(tuple(track), []), start, end))
    events[["sheet", "depth"]] = np.array(places, np.int64).reshape(-1, 2)
    return events


def _place(sheets: list[list[int]], start: int, end: int) -> tuple[int, int]:
    """Push a slice on the first sheet where it nests. A sheet is a stack of the ends of its open slices."""
    for number, ends in enumerate(sheets):
        while ends and ends[-1] <= start:
            ends.pop()
        if not ends or end <= ends[-1]:
            ends.append(end)
            return number, len(ends) - 1
    sheets.append([end])
    return len(sheets) - 1, 0
