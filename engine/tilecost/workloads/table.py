"""The GEMM table: a Dataset on dimension `gemm`, built and checked in one place."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from tilecost.checks import whole_numbers
from tilecost.dtypes import canonical_dtype, compute_dtype, default_accumulator_dtype, default_output_dtype
from tilecost.errors import InputError

SIZE_COLUMNS = ("m", "n", "k", "batch", "repeats")
DTYPE_COLUMNS = ("dtype_a", "dtype_b", "dtype_c", "dtype_acc")
COLUMNS = (*SIZE_COLUMNS, "label", *DTYPE_COLUMNS, "accumulate", "measured_time")

_ATTRIBUTES = {
    "m": {"long_name": "rows of A and C"},
    "n": {"long_name": "columns of B and C"},
    "k": {"long_name": "reduction length"},
    "repeats": {"long_name": "times the GEMM runs"},
    "measured_time": {"long_name": "measured time", "units": "seconds"},
}


def gemms(
    m: ArrayLike,
    n: ArrayLike,
    k: ArrayLike,
    *,
    batch: ArrayLike = 1,
    repeats: ArrayLike = 1,
    label: Any = "",
    dtype: Any = "bf16",
    dtype_a: Any = None,
    dtype_b: Any = None,
    dtype_c: Any = None,
    dtype_acc: Any = None,
    accumulate: ArrayLike = False,
    measured_time: ArrayLike | None = None,
) -> xr.Dataset:
    """Build a table of products C[m,n] = A[m,k] · B[k,n]. Each argument is one value, or one per GEMM.

    `dtype` sets A, B and C, except that floats of 8 bits or fewer give a bf16 C. Partial sums default to fp32, or
    int32 for integers. `accumulate` means C += A·B. `measured_time` is in seconds, NaN where unknown.
    """
    sizes = zip(SIZE_COLUMNS, (m, n, k, batch, repeats), strict=True)
    columns: dict[str, NDArray[Any]] = {name: whole_numbers(values, name) for name, values in sizes}
    columns["label"] = np.frompyfunc(str, 1, 1)(np.asarray(label, dtype=object), out=np.empty(np.shape(label), object))
    columns["dtype"] = _dtype_names(dtype, "dtype")
    for name, given in zip(DTYPE_COLUMNS, (dtype_a, dtype_b, dtype_c, dtype_acc), strict=True):
        columns[name] = _dtype_names(given, name)
    columns["accumulate"] = _flags(accumulate)
    if measured_time is not None:
        columns["measured_time"] = _seconds(measured_time)
    length = common_length(columns)

    columns |= _with_default_dtypes(columns)
    variables = {
        name: ("gemm", np.broadcast_to(columns[name], length).copy(), _ATTRIBUTES.get(name, {}))
        for name in COLUMNS
        if name in columns
    }
    return xr.Dataset(variables, coords={"gemm": np.arange(length)})


def distinct_values(column: NDArray[Any]) -> tuple[NDArray[np.intp], list[Any]]:
    """Each entry's position among the column's distinct values, and those values."""
    flat = column.ravel()
    units = flat.view(np.uint32) if flat.dtype.kind == "U" else flat  # integers compare faster than text
    step = units.size // max(flat.size, 1)
    if flat.size and (units[step:] == units[:-step]).all():  # one value throughout is usual, and needs no hashing
        return np.zeros(column.shape, np.intp), flat[:1].tolist()
    codes, values = pd.factorize(flat, use_na_sentinel=False)
    return codes.reshape(column.shape), values.tolist()


def _map_distinct(function: Callable[..., str], *columns: NDArray[Any]) -> NDArray[np.str_]:
    """Apply `function` once for each combination of the columns' distinct values."""
    codes, values = zip(*map(distinct_values, columns), strict=True)
    results = np.empty([len(distinct) for distinct in values], "U5")
    for index in np.ndindex(results.shape):
        results[index] = function(*(distinct[at] for distinct, at in zip(values, index, strict=True)))
    return np.asarray(results[codes])


def _dtype_names(given: Any, place: str) -> NDArray[np.str_]:
    """Canonical names. An operand's type may be left empty, to take its default."""

    def name(spelling: object) -> str:
        return (
            ""
            if place != "dtype" and (spelling is None or str(spelling) == "")
            else canonical_dtype(spelling, place=place)
        )

    is_list = np.iterable(given) and not isinstance(given, type)
    return _map_distinct(name, np.asarray(given if is_list else name(given)))


def _with_default_dtypes(columns: dict[str, NDArray[Any]]) -> dict[str, NDArray[np.str_]]:
    def filled(name: str, default: NDArray[np.str_]) -> NDArray[np.str_]:
        return np.where(columns[name] == "", default, columns[name]) if (columns[name] != "").any() else default

    a, b = filled("dtype_a", columns["dtype"]), filled("dtype_b", columns["dtype"])
    inputs = _map_distinct(compute_dtype, a, b)
    output = np.where(columns["dtype_a"] == "", columns["dtype"], inputs)
    c = filled("dtype_c", _map_distinct(default_output_dtype, output))
    partial_sums = filled("dtype_acc", _map_distinct(default_accumulator_dtype, inputs))
    return dict(zip(DTYPE_COLUMNS, (a, b, c, partial_sums), strict=True))


def _flags(given: ArrayLike) -> NDArray[np.bool_]:
    flags = np.asarray(given)
    if flags.dtype.kind != "b" and not np.isin(flags, (0, 1)).all():
        raise InputError(f"accumulate is {given!r:.60}. Give True or False.")
    return flags.astype(bool)


def _seconds(given: ArrayLike) -> NDArray[np.float64]:
    try:
        seconds = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"measured_time is {given!r:.60}. Give seconds, or NaN where unknown.") from None
    wrong = (seconds <= 0) | np.isinf(seconds)
    if wrong.any():
        first = int(np.argmax(wrong))
        raise InputError(f"measured_time[{first}] is {seconds.flat[first]}. Give positive seconds, or NaN if unknown.")
    return seconds


def common_length(columns: dict[str, NDArray[Any]]) -> int:
    """The length that the columns share, where one value stands for any length."""
    for name, column in columns.items():
        if column.ndim > 1:
            raise InputError(f"{name} has shape {column.shape}. Give one value or a flat list, for example by ravel().")
    lengths = {name: len(column) for name, column in columns.items() if column.ndim and len(column) != 1}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise InputError(f"The columns differ in length: {found}. Give each one value, or one per GEMM.")
    return next(iter(lengths.values()), 1)
