"""The `xdsl-opt` commands for a result of the model `snitch`."""

import xarray as xr

from tilecost.analysis.inputs import only_dims, per_gemm
from tilecost.errors import InputError
from tilecost.export.xdsl import xdsl_command
from tilecost.models.snitch.schedules import schedule_space


def xdsl_commands(
    result: xr.Dataset, *, interleave: int | None, iterator: int | None, schedule: int | None, assembly: bool
) -> str:
    """One command for each distinct GEMM: with its best factor, a given one, or entry `schedule` of its space."""
    if schedule is not None and (interleave, iterator) != (None, None):
        raise InputError("An entry of the schedule space fixes the factor and the iterator. Give it, or give those.")
    result = only_dims(per_gemm(result, "export"), ["gemm"], "export")
    if not result.sizes["gemm"]:
        raise InputError("The result has no GEMMs, so there is no pipeline to export. Check the input.")
    columns = xr.broadcast(*(result[name] for name in ("m", "n", "k", "interleave", "flow", "feasible")))
    commands = []
    for m, n, k, best, flow, feasible in dict.fromkeys(zip(*(c.values.tolist() for c in columns), strict=True)):
        factor, side = interleave, 1 if iterator is None else iterator
        if schedule is not None:
            factor, side = _entry(m, n, k, schedule)
        elif factor is None and side == 1:
            if not feasible:
                raise InputError(f"The interleave factor {best} cannot run {m} × {n} × {k}. Search with other factors.")
            factor = best
        commands.append(xdsl_command(m, n, k, factor=factor, iterator=side, flow=flow, assembly=assembly))
    return "\n".join(commands)


def _entry(m: int, n: int, k: int, position: int) -> tuple[int, int]:
    space = schedule_space(m, n, k)
    if not 0 <= position < len(space.factor):
        raise InputError(f"schedule is {position}. For {m} × {n} × {k}, give 0 to {len(space.factor) - 1}.")
    return int(space.factor[position]), int(space.iterator[position])
