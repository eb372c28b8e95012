"""Arrays with named dimensions, without xarray's cost per operation, and the dimensions that they share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tilecost.checks import refuse_traced
from tilecost.errors import InputError


class NamedArray(NamedTuple):
    dims: tuple[str, ...]
    values: NDArray[Any]

    def along(self, dims: Sequence[str]) -> NDArray[Any]:
        """The values with one axis for each of `dims`, of length 1 where they do not vary."""
        if self.dims == dims:
            return self.values
        sizes = dict(zip(self.dims, self.values.shape, strict=True))
        ordered = self.values.transpose([self.dims.index(dim) for dim in dims if dim in sizes])
        return ordered.reshape([sizes.get(dim, 1) for dim in dims])

    def at(self, positions: Mapping[str, NDArray[np.intp]], rest: Sequence[str] = ()) -> NDArray[Any]:
        """The values at a list of `positions` along some dimensions, as axis 0, with `rest` as the other axes."""
        if len(self.dims) == 1 and self.dims[0] in positions and not rest:
            return self.values.take(positions[self.dims[0]])
        picked = [dim for dim in positions if dim in self.dims]
        values = self.along([*picked, *rest])
        return values[tuple(positions[dim] for dim in picked)] if picked else values[np.newaxis]


def constant(value: Any) -> NamedArray:
    return NamedArray((), np.asarray(value))


def combine(function: Callable[..., Any], *arrays: NamedArray) -> NamedArray:
    """Apply an elementwise function to arrays lined up by name."""
    dims = dims_of(arrays)
    return NamedArray(dims, np.asarray(function(*(array.along(dims) for array in arrays))))


def dims_of(arrays: Iterable[NamedArray]) -> tuple[str, ...]:
    """The dimensions of `arrays`, in order of first use."""
    return tuple(dict.fromkeys(dim for array in arrays for dim in array.dims))


def unravel(flat: NDArray[np.int64], dims: Sequence[str], shape: Sequence[int]) -> dict[str, NDArray[np.int64]]:
    """Flat indexes as positions along each dimension. Dividing by a scalar is far quicker than `np.unravel_index`."""
    positions = {}
    for dim, size in zip(dims[:0:-1], shape[:0:-1], strict=True):
        quotient = flat // size
        positions[dim], flat = flat - quotient * size, quotient
    return positions | dict.fromkeys(dims[:1], flat)


class Dimensions:
    """The sizes and coordinates of a sweep's dimensions, gathered from its inputs, which must agree on them."""

    def __init__(self, table_dim: str, rows: int, match_rows: Callable[..., xr.DataArray]) -> None:
        self.sizes = {table_dim: rows}
        self.coords: dict[str, xr.Variable] = {}
        self._table_dim, self._match_rows = table_dim, match_rows

    def label(self, name: str, given: Any, place: str, convert: Callable[[Any], NDArray[Any]]) -> NamedArray:
        """A list becomes a dimension called `name`, a scalar has none, and a DataArray keeps its own."""
        refuse_traced(given, place)
        if isinstance(given, xr.DataArray):
            given = self._match_rows(given, place=place)
            array = NamedArray(tuple(map(str, given.dims)), convert(given.values))
            self.add(array, place)
            self._add_coords(given, place)
            return array
        values = convert(sorted(given) if isinstance(given, set | frozenset) else given)
        if values.ndim > 1:
            raise InputError(
                f"{place} has shape {values.shape}. Give a flat list, or a DataArray with named dimensions."
            )
        return self.add(NamedArray((name,) * values.ndim, values), place)

    def add(self, array: NamedArray, place: str) -> NamedArray:
        for dim, size in zip(array.dims, array.values.shape, strict=True):
            if size == 0 and dim != self._table_dim:
                raise InputError(f"{place} is empty. Give at least one value.")
            if self.sizes.setdefault(dim, size) != size:
                raise InputError(
                    f"{place} has {size} entries along {dim!r}, but other input has {self.sizes[dim]}. Make them equal,"
                    " or give it a dimension of its own."
                )
        return array

    def _add_coords(self, given: xr.DataArray, place: str) -> None:
        for name, coord in given.coords.variables.items():
            if not coord.dims or self._table_dim in coord.dims:
                continue
            known = self.coords.setdefault(str(name), coord)
            if name in given.dims and not known.equals(coord):
                raise InputError(f"{place} labels {name!r} differently from other input. Give both the same labels.")
