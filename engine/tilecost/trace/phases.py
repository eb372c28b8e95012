"""How long each phase of a traced kernel takes."""

import pandas as pd
import xarray as xr

from tilecost.trace.side_data import side_data_of


def phase_statistics(trace: xr.Dataset) -> xr.Dataset:
    """Durations by event name, over all CTAs, on dimension `phase`, in the order in which the phases first start.

    Gives the number of `events` and, in cycles, `total`, `shortest`, `p50`, `average`, `p95` and `longest`.
    An instant lasts 0 cycles. A slice includes the slices nested in it, so totals of different phases may overlap.
    """
    side_data_of(trace)
    events = pd.DataFrame({column: trace[column].values for column in ("name", "start", "duration")})
    durations = events.sort_values("start", kind="stable").groupby("name", sort=False)["duration"]
    in_cycles = {
        "total": durations.sum(),
        "shortest": durations.min(),
        "p50": durations.median(),
        "average": durations.mean(),
        "p95": durations.quantile(0.95),
        "longest": durations.max(),
    }
    sizes = durations.size()
    variables = {name: ("phase", column.to_numpy(), {"units": "cycles"}) for name, column in in_cycles.items()}
    return xr.Dataset(
        {"events": ("phase", sizes.to_numpy()), **variables}, coords={"phase": sizes.index.to_numpy(object)}
    )
