"""Dask arrays in and out: a chunked table gives a result that is costed only when it is computed."""

import sys
from collections.abc import Mapping
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tilecost.extras import optional
from tilecost.results.declarations import operation_of
from tilecost.results.store import Index
from tilecost.sweep.distributed.blocks import Chunks, Grid, plan_blocks
from tilecost.sweep.distributed.cluster import on_one_core, shared
from tilecost.sweep.job import Sweep
from tilecost.workloads.edited_tables import is_result

# Told only "object", xarray would compute the whole sweep an extra time to learn what to store.
_TEXT = np.dtype(object, metadata={"element_type": str})


def table_chunks(table: Any, dim: str) -> tuple[int, ...] | None:
    """The lengths of a table's chunks, or None if it is in memory."""
    variables = table.variables.values() if isinstance(table, xr.Dataset) and _is_lazy(table) else ()
    return next((array.chunksizes[dim] for array in variables if array.chunks and dim in array.dims), None)


def loaded_table(table: Any) -> Any:
    """The table in memory, so that its mistakes show at once. A result's own variables are left uncomputed."""
    if not _is_lazy(table):
        return table
    return (table.drop_vars(list(table.data_vars)) if is_result(table, operation_of(table)) else table).compute()


def loaded_values(given: Any) -> Any:
    """`space` or `vary` in memory. Lazy values are computed together, since they may all come from one sweep."""
    if not isinstance(given, Mapping):
        return given
    if isinstance(given, xr.Dataset):
        axes = [name for name, array in given.variables.items() if array.chunks and array.attrs.get("role") == "axis"]
        return given.assign(given[axes].compute().variables) if axes else given
    lazy = {name: values for name, values in given.items() if _is_lazy(values)}
    return {**given, **optional("dask").compute(lazy)[0]} if lazy else given


def lazy_sweep(sweep: Sweep, chunks: tuple[int, ...]) -> xr.Dataset:
    sweep = sweep.snapshot()
    empty = sweep.empty_result()
    return lazy_result(sweep, empty, plan_blocks(sweep, empty, chunks))


def lazy_result(sweep: Sweep, empty: xr.Dataset, chunks: Chunks) -> xr.Dataset:
    """The sweep's result, with coordinates in memory and variables as Dask arrays."""
    grid, rank = Grid(chunks), len(chunks)
    blocks = optional("dask.array").map_blocks(
        _block,
        shared(partial(_values, sweep, grid)),
        name=f"tilecost-{uuid4().hex}",
        chunks=tuple((1,) * count for count in grid.shape),
        meta=np.empty((0,) * rank, object),
    )

    def lazy(name: Any, like: xr.Variable) -> xr.Variable:
        values = blocks.map_blocks(
            partial(_pick, name),
            chunks=(*chunks.values(), *((size,) for size in like.shape[rank:])),
            new_axis=list(range(rank, like.ndim)),
            meta=np.empty((0,) * like.ndim, _TEXT if like.dtype == object else like.dtype),
        )
        return xr.Variable(like.dims, values, like.attrs)

    variables = {name: lazy(name, like) for name, like in empty.data_vars.variables.items()}
    return xr.Dataset(variables, sweep.coords(empty), empty.attrs)


def _is_lazy(values: Any) -> bool:
    if "dask" not in sys.modules:  # asking each variable would slow every small call
        return False
    if isinstance(values, xr.Dataset):
        return any(_is_chunked(array) for array in values.variables.values())
    return isinstance(values, xr.DataArray) and values.chunks is not None


def _is_chunked(variable: xr.Variable) -> bool:
    """`chunks` is slow to ask, and values that are in memory need no asking."""
    return not variable._in_memory and bool(variable.chunks)


def _values(sweep: Sweep, grid: Grid, index: Index) -> dict[Any, NDArray[Any]]:
    return sweep.block(grid.region(index))


def _block(values: Any, block_id: Index) -> dict[Any, NDArray[Any]]:
    return on_one_core(values, block_id)


def _pick(name: Any, block: Mapping[Any, NDArray[Any]]) -> NDArray[Any]:
    return block[name]
