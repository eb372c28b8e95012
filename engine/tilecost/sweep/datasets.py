"""Turns a sweep's arrays into a Dataset that says what they are and what produced them."""

import json
from collections.abc import Mapping, Sequence
from string import Formatter
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tilecost.labelled import dataset, variable
from tilecost.machine.quantities import base_unit
from tilecost.models.declarations import Output
from tilecost.results.declarations import PLACE, RESULT_FORMAT, DeclaredAxis, axis_attrs, variable_name
from tilecost.sweep.inputs.named_arrays import NamedArray
from tilecost.sweep.inputs.problem import Problem
from tilecost.sweep.inputs.space import decode
from tilecost.sweep.inputs.table_numbers import distinct_rows
from tilecost.sweep.search import Goal, Winners
from tilecost.workloads.edited_tables import is_result
from tilecost.workloads.operation import operation_attrs

NO_CANDIDATE_LEFT = "no candidate left"
LONGEST_RECORDED_AXIS = 4096

_UNIT_NAMES = {"B": "bytes", "B/s": "bytes/second", "s": "seconds", "J": "joules", "Hz": "hertz", "W": "watts"}

Arrays = Mapping[str, NDArray[Any]]


def label_landscape(problem: Problem, arrays: Arrays, attrs: Mapping[str, Any]) -> xr.Dataset:
    """Axes are coordinates, and codes stay codes, with their words in the attribute `words`."""
    outputs = {name: _output(problem, name, values) for name, values in arrays.items()}
    axes = _axes(problem, problem.choice)
    return dataset(outputs, _coords(problem, outputs) | axes, attrs)


def label_optimum(winners: Winners, arrays: Arrays, names: Sequence[str], attrs: Mapping[str, Any]) -> xr.Dataset:
    """Winning axis values are variables, codes become words, and a place with no winner has NaN costs."""
    problem, found, _ = winners
    dims, shape = problem.dims, found.shape
    arrays = {**arrays, "feasible": found, "reason": _reasons(winners, arrays)}
    outputs, missing = {}, np.flatnonzero(~found)
    for name in names:
        values, words = arrays[name], problem.outputs[name].words
        if words and name != "reason":
            values = np.array([*words, ""]).take(np.where(found, values, len(words)) if len(missing) else values)
        elif len(missing) and values.dtype.kind == "f" and problem.outputs[name].total != "fixed":
            values.reshape(found.size, *values.shape[found.ndim :])[missing] = np.nan
        outputs[name] = _output(problem, name, values)
    kept = _axes(
        problem, {name: NamedArray((name,), axis.values) for name, axis in problem.choice.items() if name in dims}
    )
    winning = {
        name: axis if axis.dims == dims else NamedArray(dims, np.broadcast_to(axis.along(dims), shape).copy())
        for name, axis in problem.choice.items()
        if name not in kept
    }
    axes = _axes(problem, winning)
    coords = _coords(problem, outputs) | kept
    if "top" in attrs:
        coords[PLACE] = variable(PLACE, np.arange(problem.sizes[PLACE]))
    return dataset(axes | outputs, {name: coord for name, coord in coords.items() if name not in axes}, attrs)


def run_attributes(problem: Problem, table: xr.Dataset, backend: str, goal: Goal | None) -> dict[str, Any]:
    """The model, machine and settings of a run, as the strings and numbers that netCDF can hold."""
    model = problem.model
    space = {
        name: decode(problem.axes[name], axis.values).tolist()
        if axis.values.size <= LONGEST_RECORDED_AXIS and problem.table_dim not in axis.dims
        else {"dims": axis.dims}
        for name, axis in problem.choice.items()
    }
    aim = {"objective": goal.objective, "maximize": int(goal.maximize)} if goal else {}
    return {
        **({} if is_result(table, problem.operation) else table.attrs),
        **operation_attrs(problem.operation),
        "format": RESULT_FORMAT,
        "model": model.name,
        "model_options": json.dumps(getattr(model, "__dict__", {}), default=repr),
        "hardware": problem.hardware.name,
        "hardware_spec": problem.declared.spec,
        "backend": backend,
        "space": json.dumps(space),
        **model.attributes(problem.hardware),
        **aim,
        **({"top": goal.places} if goal and goal.ranked else {}),
    }


def _output(problem: Problem, name: str, values: NDArray[Any]) -> xr.Variable:
    output, attrs = problem.outputs[name], problem.declared.output_attrs[name]
    if output.words and values.dtype.kind == "i":
        attrs = {**attrs, "words": json.dumps(output.words)}
    return variable((*problem.dims, output.dim) if output.dim else problem.dims, values, attrs)


def _axes(problem: Problem, arrays: Mapping[str, NamedArray]) -> dict[str, xr.Variable]:
    clamped_to = {name: size for size, chain in problem.declared.tile_chains.items() for name in chain}

    def labelled(name: str, array: NamedArray) -> xr.Variable:
        axis = problem.axes[name]
        declared = DeclaredAxis(
            long_name=axis.long_name,
            level=axis.level,
            tiles=axis.tiles or clamped_to.get(name, ""),
            heading=axis.heading,
            orders=axis.orders,
            kept=axis.kept,
            pinned=axis.default not in axis.ladders if isinstance(axis.default, str) else not np.iterable(axis.default),
            clamped=name in clamped_to,
        )
        return variable(array.dims, decode(axis, array.values), axis_attrs(name, declared))

    return {name: labelled(name, array) for name, array in arrays.items()}


def _coords(problem: Problem, outputs: Mapping[str, xr.Variable]) -> dict[str, xr.Variable]:
    """The table, the varied fields, and the labels that came with the inputs' dimensions."""
    brought = {name: coord for name, coord in problem.coords.items() if set(coord.dims) <= set(problem.dims)}
    coords = {
        name: coord
        for name, coord in (brought | dict(problem.table)).items()
        if name not in problem.outputs and name not in problem.axes and (name not in problem.dims or name in coord.dims)
    }
    for field, varied in problem.varied.items():
        unit = base_unit(field)
        attrs = {"long_name": field, "field": field} | ({"units": _UNIT_NAMES.get(unit, unit)} if unit else {})
        coords[variable_name(field)] = variable(varied.dims, varied.values, attrs)
    own: list[Output] = [problem.outputs[name] for name in outputs if problem.outputs[name].dim]
    return coords | {str(output.dim): variable(str(output.dim), np.array(output.labels)) for output in own}


def _reasons(winners: Winners, arrays: Arrays) -> NDArray[np.object_]:
    """For a row that nothing fits, why its smallest candidate does not, with the figures that the words ask for."""
    problem, found, _ = winners
    reasons = np.empty(found.shape, object)
    reasons.fill("")
    if found.all():
        return reasons
    reasons[~found] = NO_CANDIDATE_LEFT
    nothing_fits = ~found.any(axis=-1, keepdims=True) if PLACE in problem.dims[-1:] else ~found
    figures = {variable_name(field): number.along(problem.dims) for field, number in problem.hardware_numbers.items()}
    figures |= arrays
    for code, template in enumerate(problem.outputs["reason"].words[1:], start=1):
        rows = nothing_fits & (arrays["reason"] == code)
        if not rows.any():
            continue
        names = [name for _, name, _, _ in Formatter().parse(template) if name]
        values = {name: np.broadcast_to(figures[name], found.shape)[rows] for name in names}
        chosen, position = distinct_rows([arrays["reason"][rows], *values.values()])
        texts = [template.format(**{name: _plain(column[row]) for name, column in values.items()}) for row in chosen]
        reasons[rows] = np.array(texts, object)[position]
    return reasons


def _plain(number: float) -> int | float:
    return int(number) if float(number).is_integer() else float(number)
