"""Costs every candidate of a problem, with counts in exact int64."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilecost.errors import InputError
from tilecost.models.arithmetic import hold
from tilecost.models.base import Array
from tilecost.models.declarations import Output
from tilecost.sweep.compile.backends import AUTO, Backend, find_backend
from tilecost.sweep.compile.packing import Chunk, Formula, Key, Packer
from tilecost.sweep.compile.progress import Progress, Report
from tilecost.sweep.compile.recording import Setting, can_record
from tilecost.sweep.compile.symbols import record
from tilecost.sweep.compile.tape import Tape
from tilecost.sweep.compile.threads import chunks_of, run_chunks
from tilecost.sweep.inputs.named_arrays import NamedArray
from tilecost.sweep.inputs.problem import Problem

# Compiling takes seconds, so NumPy costs a small landscape, and by default a middling one. It costs a few candidates a
# row, such as winners, faster than XLA does on a CPU. Those take one path, so that an optimum evaluates again to the
# same digits.
SMALL_LANDSCAPE = 2**18
WORTH_COMPILING = 2**24
FEW_CANDIDATES = 16


@dataclass(frozen=True)
class Request:
    """All that the kernel knows when compiling."""

    formula: Formula
    outputs: tuple[tuple[str, str], ...]  # name and dtype
    rank: int
    counts: type = np.int64


def cost_landscape(
    problem: Problem, names: Sequence[str], backend_name: str, shown: bool | None
) -> dict[str, NDArray[Any]]:
    """The outputs `names` on the problem's dimensions; an output with a dimension of its own has that last."""
    backend, row_dims, grid_dims, chunk_rows = _layout(problem, backend_name)
    rows, grid = problem.size(row_dims), problem.shape(grid_dims)
    outputs = {name: problem.outputs[name] for name in names}
    results: dict[str, NDArray[Any]] = {
        name: np.empty((rows, *grid, *_own_shape(output)), bool if name == "feasible" else stored_dtype(output))
        for name, output in outputs.items()
    }
    packer = Packer(problem, row_dims, grid_dims)
    request = Request(
        packer.formula, tuple((name, result.dtype.char) for name, result in results.items()), 1 + len(grid)
    )
    _refuse_overflow(problem, packer, row_dims, request, chunk_rows)

    is_recorded = backend.xp is np and can_record(problem) and rows
    tape = _tape_for(request, Setting.of(packer), packer.grid_keys) if is_recorded else None

    def work(chunk: range, device: Any, report: Report) -> None:
        inputs = packer.chunk(chunk, chunk_rows if backend.fixed_shapes else len(chunk))
        if tape:
            for (name, entry), values in tape(request.formula.fetcher(np, inputs, request.rank)).items():
                results[name][chunk.start : chunk.stop][entry] = values
            return
        for name, values in backend.run(_cost_chunk, request, inputs, device).items():
            results[name][chunk.start : chunk.stop] = values[: len(chunk)]

    with Progress(rows, shown) as progress:
        run_chunks(work, chunks_of(rows, chunk_rows), backend.workers(), progress, compiles=backend.fixed_shapes)
    shape = problem.shape(problem.dims)
    return {name: result.reshape(*shape, *_own_shape(outputs[name])) for name, result in results.items()}


def stored_dtype(output: Output) -> type:
    if output.flag:
        return np.bool_
    return np.int8 if output.words else np.int64 if output.count else np.float64


def check_memory(sizes: Mapping[str, int], outputs: Sequence[Output]) -> None:
    """Refuse a result on dimensions of these `sizes` that would take more than half of this machine's memory."""
    each = sum(np.dtype(stored_dtype(output)).itemsize * prod(_own_shape(output)) for output in outputs)
    entries = prod(sizes.values())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 2**34
    if entries * each > memory / 2:
        shape = " × ".join(f"{size} {dim}" for dim, size in sizes.items())
        raise InputError(
            f"The result has {entries:,} candidates ({shape}) and needs {entries * each / 2**30:,.1f} GiB, more than"
            f" half of this machine's {memory / 2**30:.1f} GiB of memory. Use optimize to keep only the best, narrow"
            " `space`, ask for fewer `outputs`, or pass store='result.zarr' (--store on the command line) to"
            " write it to disk a chunk at a time."
        )


def _own_shape(output: Output) -> tuple[int, ...]:
    return (len(output.labels),) if output.dim else ()


def _layout(problem: Problem, backend_name: str) -> tuple[Backend, Sequence[str], Sequence[str], int]:
    """The backend to use, the dimensions to chunk, the trailing ones to broadcast, and the rows of a chunk."""
    dims, cases, plain = problem.dims, len(problem.case_dims), find_backend("numpy")
    size = problem.size(dims)
    if backend_name == AUTO:
        backend_name = "jax" if size > WORTH_COMPILING else "numpy"
    backend = find_backend(backend_name if size > SMALL_LANDSCAPE or problem.fixed_dims else "numpy")
    if problem.fixed_dims or problem.size(dims[cases:]) <= FEW_CANDIDATES:
        return (backend, dims, (), 2**15) if backend.accelerated() else (plain, dims, (), 2**13)
    budget = 2**21 if backend.accelerated() else 2**15
    split = next(at for at in range(cases, len(dims) + 1) if problem.size(dims[at:]) <= budget)
    return backend, dims[:split], dims[split:], budget // problem.size(dims[split:])


@lru_cache(maxsize=64)
def _tape_for(request: Request, setting: Setting, grids: tuple[Key, ...]) -> Tape:
    """Each output is keyed by its name and its index in the result, which picks an entry of any own dimension."""
    formula = request.formula

    def outputs(xp: Any, values: dict[Key, Array]) -> dict[tuple[str, Any], Array]:
        values |= formula.prepared(xp, values, setting.lists, request.counts)
        costs = formula.model.cost(xp, *formula.arguments(values, setting.lists, request.counts))
        entries: dict[tuple[str, Any], Array] = {}
        for name, _ in request.outputs:
            if isinstance(value := formula.output(costs, name), list | tuple):
                entries |= {(name, (..., at)): entry for at, entry in enumerate(value)}
            else:
                entries[name, ...] = value
        return entries

    return Tape(record(outputs, setting.samples(request.rank, grids)))


def _cost_chunk(backend: Backend, request: Request, chunk: Chunk) -> Mapping[str, Array]:
    xp, formula = backend.xp, request.formula
    values = formula.named(xp, chunk, request.rank)
    values |= {name: hold(xp, term) for name, term in formula.prepared(xp, values, chunk.lists, request.counts).items()}
    costs = formula.model.cost(xp, *formula.arguments(values, chunk.lists, request.counts))

    def shaped(value: Array, dtype: str) -> Array:
        if isinstance(value, list | tuple):
            return xp.stack(xp.broadcast_arrays(*(shaped(entry, dtype) for entry in value)), axis=-1)
        array = xp.asarray(value).astype(dtype)
        return array.reshape((1,) * (request.rank - array.ndim) + array.shape)

    return {name: shaped(formula.output(costs, name), dtype) for name, dtype in request.outputs}


def _refuse_overflow(
    problem: Problem, packer: Packer, row_dims: Sequence[str], request: Request, chunk_rows: int
) -> None:
    """Count the rows that come anywhere near int64 again in floats, which do not wrap."""
    array = problem.hardware.array
    headroom = max(2**14, 4 * array.rows * array.columns)  # for padding, and for bytes moved per multiply-add
    if problem.most_steps * headroom < 2.0**63:
        return
    near = NamedArray((problem.table_dim,), problem.steps * headroom >= 2.0**63)
    rows = np.flatnonzero(np.broadcast_to(near.along(row_dims), problem.shape(row_dims)))
    counts = tuple((name, "float64") for name, output in problem.outputs.items() if output.count)
    in_floats = Request(request.formula, counts, request.rank, np.float64)
    for start in range(0, len(rows), chunk_rows):
        some = rows[start : start + chunk_rows]
        for name, values in (
            find_backend("numpy").run(_cost_chunk, in_floats, packer.chunk(some, len(some)), None).items()
        ):
            largest = values.reshape(len(values), -1).max(axis=1)
            if largest.max() >= 2.0**63:
                row = int(np.unravel_index(some[np.argmax(largest)], problem.shape(row_dims))[0])
                raise InputError(
                    f"{problem.describe_row(row)}: {name} reaches {largest.max():.3g}, which passes int64. Split it"
                    " and use repeats, or give larger tiles."
                )
