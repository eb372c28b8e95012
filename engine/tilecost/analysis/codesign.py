"""A whole workload against many machines, and the front of those that are worth building."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from tilecost.analysis.inputs import as_names
from tilecost.analysis.pareto_front import on_front
from tilecost.analysis.totals import totals
from tilecost.errors import InputError
from tilecost.machine.loading import HardwareLike, Machines, names_several
from tilecost.results.declarations import HARDWARE, varied_fields
from tilecost.sweep.api import optimize


def codesign(
    gemms: xr.Dataset,
    hardware: HardwareLike | Machines,
    vary: Mapping[str, Any] | None = None,
    *,
    minimize: str | Sequence[str] | None = None,
    maximize: str | Sequence[str] = (),
    **options: Any,
) -> xr.Dataset:
    """Cost a whole workload on many machines, and mark those that no other beats.

    Every row is mapped afresh on every machine.

    Parameters
    ----------
    gemms : xarray.Dataset
        A table of GEMMs, or of another operation that the model costs.
    hardware : str, path, dict, Hardware, or a list of these
        The machine to vary, or a list of rivals, which need not be alike.
    vary : mapping, optional
        Values for dotted fields of the spec, as in `optimize`. With a list of machines, it applies to each.
    minimize : str or sequence of str, optional
        The totals or varied fields of which less is better. By default, `time` and every varied field, so that a
        machine is on the front unless one with no more of anything is as fast.
    maximize : str or sequence of str
        Those of which more is better.
    **options
        Further arguments of `optimize`, whose `objective` picks the mappings.

    Returns
    -------
    xarray.Dataset
        The workload's `totals` on each machine, and the mask `on_front`.

    Examples
    --------
    >>> import tilecost as tc
    >>> machines = tc.analysis.codesign(tc.gemms(4096, 4096, 4096), ["tpu-v5e", "tpu-v6e"])
    >>> machines.on_front.values.tolist()
    [False, True]
    """
    listed = [HARDWARE] if names_several(hardware) else []
    if not vary and not listed:
        raise InputError('codesign needs a list of machines, or fields to vary, such as {"cores": [1, 2, 4]}.')
    machines = totals(optimize(gemms, hardware, vary=vary, **options))
    fields = varied_fields(machines).values()
    if minimize is None:
        minimize = [name for name in ("time", *(str(field.name) for field in fields)) if name not in as_names(maximize)]
    over = [*listed, *(str(dim) for field in fields for dim in field.dims)]
    return machines.assign(on_front=on_front(machines, minimize, maximize=maximize, over=over))
