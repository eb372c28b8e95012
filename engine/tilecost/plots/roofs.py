"""The roofline."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from tilecost.analysis import roofs
from tilecost.analysis.inputs import per_gemm
from tilecost.errors import unknown_name
from tilecost.machine.spec import Hardware
from tilecost.plots import style
from tilecost.plots.labels import Labeller, described, row_names, say_nothing_to_draw, title

_MOST_NAMES = 40
_MOST_SERIES = 8
_MOST_LINKS = 60
_FLAT_PLACES: tuple[float, ...] = (0.015, 0.3, 0.6)  # fractions of the way along a roof
_SLOPE_PLACES = (0.5, 0.38, 0.62, 0.25, 0.75, 0.12, 0.88)
_ROOF: style.Look = {"color": style.INK, "linewidth": 1.5}
_ACHIEVABLE: style.Look = {"linestyle": (0, (4, 2)), "linewidth": 0.8}
_OTHER_ROOF: style.Look = {"color": style.MUTED, "linewidth": 0.9}


class _Roof(NamedTuple):
    caption: str
    xs: tuple[float, float]
    ys: tuple[float, float]
    look: style.Look

    @property
    def flat(self) -> bool:
        return self.ys[0] == self.ys[1]


@style.styled
def roofline(result: xr.Dataset, ax: Axes | None = None, *, level: str = "dram", by: str | None = None) -> Axes:
    """Predicted and measured rates against intensity at `level`, under a roof for each memory level and dtype.

    Solid roofs are the datasheet's and dashed ones are achievable. `by` names the column or output that sets the
    markers: by default the token count, or else the dtype, or else the limiting resource.
    """
    result = per_gemm(result, "roofline")
    standing = roofs.roofline(result, level=level)
    hardware = roofs.machine_under_roofs(result)
    points, grouping = _points(result, standing, by)
    dtypes = list(dict.fromkeys(standing["compute_dtype"].values)) or list(hardware.array.macs_per_cycle)[:1]

    ax = style.axes_for(ax, (8.4, 5.2))
    _frame(ax, points, hardware, dtypes, level)
    style.label_axis(ax.xaxis, *described(standing["intensity"]))
    style.label_axis(ax.yaxis, "throughput", "flops/second")
    title(ax, "Roofline", result)
    datasheet, achievable = (_roofs(ax, hardware, dtypes, level, achievable=flag) for flag in (False, True))
    _draw_roofs(ax, datasheet, achievable)
    _draw_predicted(ax, points, grouping)
    _draw_measured(ax, points)
    if unrun := result.sizes["gemm"] - points["row"].nunique():
        ax.plot([], [], " ", label=f"{unrun} infeasible, not drawn")
    if points.empty:
        say_nothing_to_draw(ax, "No GEMM to draw")
    _add_legend(ax, points)
    _write_labels(ax, datasheet, achievable, points, result)
    return ax


def _points(result: xr.Dataset, standing: xr.Dataset, by: str | None) -> tuple[pd.DataFrame, str]:
    """One row for each point to draw, and the name of what groups them."""
    known = {**result.variables, "dtype": standing["compute_dtype"].variable}
    if by is None:
        varying = [name for name in ("tokens", "dtype") if 1 < len(np.unique(known.get(name, 0))) <= _MOST_SERIES]
        by = varying[0] if varying else "bound" if "bound" in result and result["bound"].dtype.kind in "UO" else "dtype"
    if by not in known:
        raise unknown_name("column", by, map(str, known), place="by")
    columns = {
        "x": standing["intensity"].variable,
        "predicted": standing["predicted_flops_per_second"].variable,
        "measured": standing["measured_flops_per_second"].variable,
        "above": standing["above_roof"].variable,
        "row": xr.Variable("gemm", np.arange(result.sizes["gemm"])),
        "group": known[by],
    }
    sizes = {dim: size for column in columns.values() for dim, size in column.sizes.items()}
    points = pd.DataFrame({name: column.set_dims(sizes).values.ravel() for name, column in columns.items()})
    points = points.dropna(subset=["x", "predicted"]).drop_duplicates()
    points.loc[points.duplicated("row"), "measured"] = np.nan  # one measurement, however many candidates
    return points, by


def _frame(ax: Axes, points: pd.DataFrame, hardware: Hardware, dtypes: list[str], level: str) -> None:
    """Log axes that hold every point and every ridge."""
    peaks = [hardware.peak(dtype) for dtype in dtypes]
    ridges = [peak / hardware.bandwidth(name) for peak in peaks for name in hardware.levels]
    left, right = min([*ridges, points["x"].min()]) / 3, max([*ridges, points["x"].max()]) * 4
    left, right = min(left, min(ridges) / 8), max(right, max(ridges) * 12)
    rates = points[["predicted", "measured"]]
    bottom = min(left * hardware.bandwidth(level), min(peaks) / 8, rates.min().min() / 1.8)
    top = max([*peaks, rates.max().max()])
    ax.set(xscale="log", yscale="log", xlim=(left, right), ylim=(bottom, top * (top / bottom) ** 0.09))


def _roofs(ax: Axes, hardware: Hardware, dtypes: list[str], level: str, *, achievable: bool) -> list[_Roof]:
    """A slope for each memory level, and a flat roof for each distinct peak, clipped to the axes."""
    (left, right), bottom = ax.get_xlim(), ax.get_ylim()[0]
    rates = {name: hardware.bandwidth(name, achievable=achievable) for name in hardware.levels}
    peaks: dict[float, list[str]] = {}
    for dtype in dtypes:
        peaks.setdefault(hardware.peak(dtype, achievable=achievable), []).append(dtype)

    found = []
    for name, rate in rates.items():
        start, ridge = max(left, bottom / rate), max(peaks) / rate
        caption = f"{style.plain(name)} {style.quantity(rate, 'B/s')}"
        found.append(
            _Roof(caption, (start, ridge), (start * rate, ridge * rate), _ROOF if name == level else _OTHER_ROOF)
        )
    for peak, names in peaks.items():
        caption = f"{', '.join(names)} {style.quantity(peak, 'FLOP/s')}"
        found.append(_Roof(caption, (right, peak / max(rates.values())), (peak, peak), _ROOF))
    return found


def _draw_roofs(ax: Axes, datasheet: list[_Roof], achievable: list[_Roof]) -> None:
    for name, group, dashes in (("datasheet", datasheet, {}), ("achievable", achievable, _ACHIEVABLE)):
        for roof in group:
            ax.plot(roof.xs, roof.ys, zorder=1.8, **(roof.look | dashes))
        ax.plot([], [], label=f"{name} roof", **(_ROOF | dashes))


def _draw_predicted(ax: Axes, points: pd.DataFrame, grouping: str) -> None:
    look: style.Look = style.dots(len(points)) | {"edgecolors": "white", "linewidths": 0.4 if len(points) < 500 else 0}
    common = points["group"].value_counts().index[:_MOST_SERIES]
    groups = list(points[points["group"].isin(common)].groupby("group"))
    if len(rest := points[~points["group"].isin(common)]):
        groups.append(("other", rest))
    wording = {"tokens": "{} tokens", "bound": "limited by {}", "dtype": "{}"}.get(grouping, "{}")
    for index, (value, group) in enumerate(groups):
        name = "1 token" if (grouping, value) == ("tokens", 1) else wording.format(value)
        marks = style.series(index)
        label = style.plain(f"predicted, {name}" if points["measured"].notna().any() else name, 36)
        ax.scatter(
            group["x"], group["predicted"], c=marks["color"], marker=marks["marker"], label=label, **look, zorder=3
        )


def _draw_measured(ax: Axes, points: pd.DataFrame) -> None:
    timed = points.dropna(subset="measured")
    possible, above = timed[~timed["above"]], timed[timed["above"]]
    if 0 < len(timed) <= _MOST_LINKS:
        ax.vlines(timed["x"], timed["predicted"], timed["measured"], color=style.MUTED, linewidth=0.6, zorder=2)
    if len(possible):
        cross: style.Look = {"marker": "+", "c": style.INK, "linewidths": 0.9 if len(timed) < 500 else 0.4}
        ax.scatter(possible["x"], possible["measured"], label="measured", zorder=2.5, **cross, **style.dots(len(timed)))
    if len(above):
        flag: style.Look = {"marker": "X", "c": style.ALERT, "edgecolors": style.INK, "linewidths": 0.6, "zorder": 4}
        label = f"measured above the roof ({len(above)})"
        ax.scatter(above["x"], above["measured"], 2 * style.dots(len(above))["s"], label=label, **flag)


def _add_legend(ax: Axes, points: pd.DataFrame) -> None:
    """In the corner under the roofs, unless a point is near."""
    lowest = points[["predicted", "measured"]].min(axis=1)
    across, up = (ax.transScale + ax.transLimits).transform(np.column_stack([points["x"], lowest]).astype(float)).T
    if ((across > 0.55) & (up < 0.08 + 0.05 * len(ax.get_legend_handles_labels()[0]))).any():
        style.legend_beside(ax)
    else:
        style.legend(ax, loc="lower right")


def _write_labels(
    ax: Axes, datasheet: list[_Roof], achievable: list[_Roof], points: pd.DataFrame, result: xr.Dataset
) -> None:
    few = len(points) <= _MOST_NAMES and points["row"].is_unique
    predicted = points[["x", "predicted"]].to_numpy()
    measured = (points if few else points[points["above"]])[["x", "measured"]].dropna().to_numpy()
    labeller = Labeller(ax, np.vstack([predicted, measured]) if few else measured)
    # A caption lies along its roof, so it can only be asked to avoid roofs of the other direction.
    for flat in (True, False):
        parallel = [roof for roof in datasheet if roof.flat == flat]
        for roof in parallel:
            labeller.place(roof.caption, _along(ax, roof), always=True)
        for roof in parallel:
            labeller.avoid_line(roof.xs, roof.ys)
    if few:
        for roof in achievable:
            labeller.avoid_line(roof.xs, roof.ys)
        named = result.isel(gemm=points["row"].to_numpy()).drop_vars("tokens", errors="ignore")
        labeller.name_points(list(predicted), row_names(named))


def _along(ax: Axes, roof: _Roof) -> Iterator[style.Look]:
    """Places just above a roof: from the right end of a flat one, and from the middle of a sloping one."""
    start, end = np.column_stack([roof.xs, roof.ys])
    if roof.flat:
        parts, look = _FLAT_PLACES, {"xytext": (0, 2), "ha": "right"}
    else:
        run, rise = ax.transData.transform(end) - ax.transData.transform(start)
        parts, look = _SLOPE_PLACES, {"xytext": (-2, 2), "ha": "center", "rotation": np.degrees(np.arctan2(rise, run))}
    for part in parts:
        yield {"xy": start * (end / start) ** part, "va": "bottom", "rotation_mode": "anchor", **look}
