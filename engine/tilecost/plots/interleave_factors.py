"""What each interleave factor costs on Snitch."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from tilecost.analysis.inputs import only_dims
from tilecost.errors import InputError
from tilecost.plots import style
from tilecost.plots.labels import say_nothing_to_draw

_PARTS = {
    "fpu_cycles": "multiply-adds",
    "stall_cycles": "waiting for a sum",
    "loop_cycles": "between groups",
    "setup_cycles": "setup",
}


@style.styled
def interleaving(result: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Draw what one GEMM's cycles on Snitch are spent on, at each interleave factor that can run.

    Parameters
    ----------
    result : xarray.Dataset
        One GEMM on one machine, from `evaluate` with the model `snitch` and a list for `interleave`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import tilecost as tc
    >>> gemm, space = tc.gemms(4, 8, 16, dtype="fp64"), {"interleave": [1, 2, 4]}
    >>> costs = tc.evaluate(gemm, "snitch", model="snitch", space=space)
    >>> tc.plots.interleaving(costs).get_ylabel()
    'cycles'
    """
    if "stall_cycles" not in getattr(result, "data_vars", ()) or "interleave" not in result.dims:
        raise InputError(
            'interleaving needs a list of factors. Give it a result of model="snitch", space={"interleave": [...]}.'
        )
    result = only_dims(result, ["interleave"], "interleaving")
    result = result.isel(interleave=result["feasible"].values)
    ax = style.axes_for(ax, (7.5, 3.6))
    ax.set_title("Cycles of {} × {} × {}".format(*(result[side].item() for side in "mnk")))
    style.label_axis(ax.yaxis, "cycles")
    ax.set_xlabel("interleave factor (* extrapolated)")
    if not result.sizes["interleave"]:
        say_nothing_to_draw(ax, "None of these factors can run.")
        return ax
    places = np.arange(result.sizes["interleave"])
    below = np.zeros(len(places))
    for number, (part, label) in enumerate(_PARTS.items()):
        bars = ax.bar(places, result[part].values, bottom=below, label=label, **style.fill(number))
        below = below + result[part].values
    ax.bar_label(bars, [f"{cycles:,}" for cycles in result["cycles"].values], fontsize=8, padding=2)
    marks = np.where(result["extrapolated"].values, "*", "")
    ax.set_xticks(places, [f"{factor}{mark}" for factor, mark in zip(result["interleave"].values, marks, strict=True)])
    ax.set_ylim(0, below.max() * 1.1)
    ax.grid(False, axis="x")
    style.legend_beside(ax)
    return ax
