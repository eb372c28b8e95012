"""Save results to netCDF, JSON or CSV, chosen by the file's suffix, and load them again."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xarray as xr

from tilecost.errors import InputError
from tilecost.files import note_input, replacing
from tilecost.results import csv_format, csv_reading, json_format, netcdf_format
from tilecost.results.declarations import RESULT_FORMAT
from tilecost.results.store import open_store

_WRITERS = {".csv": csv_format.write, ".json": json_format.write, ".nc": netcdf_format.write}
_READERS = {".csv": csv_reading.read, ".json": json_format.read, ".nc": netcdf_format.read}
SUFFIXES = tuple(_WRITERS)
_STORE_SUFFIX = ".zarr"


def save(result: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write a result to a file. If the write fails, any old file stays as it was.

    Parameters
    ----------
    result : xarray.Dataset
        A result of a sweep or of an analysis.
    path : str or path
        Its suffix chooses the format: `.nc` (netCDF), `.json`, or `.csv` for a plain table.

    Examples
    --------
    >>> import tilecost as tc
    >>> import tempfile
    >>> best = tc.optimize(tc.gemms(512, 512, 512), "tpu-v5e")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tc.save(best, f"{folder}/best.csv")
    ...     tc.load(f"{folder}/best.csv").identical(best)
    True
    """
    if not isinstance(result, xr.Dataset):
        raise InputError(f"result is a {type(result).__name__}. Call save(result, path) with an xarray Dataset.")
    if Path(path).suffix.lower() == _STORE_SUFFIX:
        raise InputError(f"{path}: a sweep writes a Zarr store itself. Pass it as `store` to evaluate or optimize.")
    write = _WRITERS[_suffix(path)]
    result = result.compute()  # once, or a lazy sweep would run again for each variable
    result = result.reset_index(
        [dim for dim in result.dims if result.get_index(dim).nlevels > 1]
    )  # no format has these
    version = 1 if result.attrs.get("format") == 1 else RESULT_FORMAT  # its variables declare no more than they did
    with replacing(path) as draft:
        try:
            write(result.drop_encoding().assign_attrs(format=version), draft)
        except (TypeError, ValueError, NotImplementedError) as error:
            raise InputError(f"{path}: the result cannot be saved in this format ({error}).") from None


def load(path: str | os.PathLike[str]) -> xr.Dataset:
    """Read a result that `save` wrote, or open a sweep's store lazily.

    Parameters
    ----------
    path : str or path
        A `.nc`, `.json` or `.csv` file, or a Zarr folder, from this release or an earlier one.

    Returns
    -------
    xarray.Dataset
        The result as it was in memory. Pass it as `space=` to cost its candidates again.

    Examples
    --------
    >>> import tilecost as tc
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tc.save(tc.optimize(tc.gemms(512, 512, 512), "tpu-v5e"), f"{folder}/best.nc")
    ...     saved = tc.load(f"{folder}/best.nc")
    >>> again = tc.evaluate(saved, tc.load_hardware(saved), space=saved)
    >>> again.time.item() == saved.time.item()
    True
    """
    file = Path(path).expanduser()
    if file.suffix.lower() == _STORE_SUFFIX or (os.path.isdir(file) and file.suffix.lower() not in SUFFIXES):
        return open_store(path)
    read = _READERS[_suffix(path)]
    note_input(file)
    if not os.path.isfile(file):
        raise InputError(f"{path}: there is no such file. Check the path.")
    return checked_result(path, lambda: read(file))


def checked_result(path: object, read: Callable[[], tuple[Any, Callable[[], xr.Dataset]]]) -> xr.Dataset:
    """The dataset that a format's reader builds, if this release reads its version."""
    try:
        version, build = read()
        _check_version(version)
        return build()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeError:
        raise InputError(f"{path}: not UTF-8 text. Save the file as UTF-8.") from None
    except (OSError, ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: damaged, or not a saved result ({error}). Save the result again.") from None


def _suffix(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: the suffix names no format of results. End the name in {', '.join(SUFFIXES)}.")
    return suffix


def _check_version(version: object) -> None:
    if version is None:
        raise InputError("not a saved result, since it has no `format`. For a list of shapes, use read_gemms.")
    if not isinstance(version, int | float) or version < 1:
        raise InputError(f"format is {version!r}, which no release writes. Save the result again.")
    if version > RESULT_FORMAT:
        raise InputError(f"format is {version}, but this release reads up to {RESULT_FORMAT}. Upgrade tilecost.")
