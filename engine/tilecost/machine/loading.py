"""Find a spec by shipped name or path, and read it."""

import json
import os
import tomllib
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec

from tilecost.errors import InputError, unknown_name
from tilecost.files import read_text
from tilecost.machine.changes import nested_changes, overlaid
from tilecost.machine.rules import build_hardware, check_format, peak_disagreements
from tilecost.machine.schema import checked_fields
from tilecost.machine.spec import Hardware

if TYPE_CHECKING:
    from xarray import Dataset

HardwareLike: TypeAlias = str | os.PathLike[str] | Hardware

_SHIPPED = Path(str(files("tilecost.hw_specs")))


def list_hardware() -> list[str]:
    """The names of the shipped specs."""
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def load_hardware(hardware: "HardwareLike | Dataset", changes: Mapping[str, Any] | None = None) -> Hardware:
    """The checked spec for a shipped name, the path of a TOML file, a `Hardware`, or the result that it produced.

    `changes` maps dotted fields to new values, as in `{"l1.capacity_bytes": "1 MiB", "cores": 64}`. None removes a
    figure. Rates that are not given follow the array's cell count.
    """
    if isinstance(hardware, str) and hardware in list_hardware():
        spec = msgspec.json.decode(_shipped_json(hardware), type=Hardware)  # a copy, since its tables can be edited
    elif isinstance(hardware, Hardware):
        with _naming(hardware.name):
            spec = _from_fields(msgspec.to_builtins(hardware, enc_hook=lambda number: number.tolist()))
    elif isinstance(hardware, str | os.PathLike):
        spec = _read(_locate(hardware, Path()), extended_by=())
    elif "hardware_spec" in getattr(hardware, "attrs", ()):
        spec = hardware_from_json(hardware.attrs["hardware_spec"])
    else:
        raise InputError(
            f"hardware is a {type(hardware).__name__} that holds no spec. Give a shipped name, a TOML file's path, "
            "a Hardware, or a result that did not come from CSV."
        )
    if changes is not None:
        with _naming("changes"):
            spec = overlaid(spec, checked_fields(nested_changes(spec, changes)))
            check_format(spec.format)
    if changes is not None or isinstance(hardware, str | os.PathLike):  # otherwise it was warned of when first read
        for message in peak_disagreements(spec).values():
            warnings.warn(f"{spec.name}: {message}", stacklevel=2)
    return spec


def hardware_to_json(hardware: Hardware) -> str:
    """The spec as results carry it, in their attribute `hardware_spec`."""
    return msgspec.json.encode(hardware).decode()


def hardware_from_json(text: str) -> Hardware:
    """The spec that `hardware_to_json` wrote."""
    with _naming("hardware_spec"):
        return _from_fields(json.loads(text))


@cache
def _shipped_json(name: str) -> str:
    return hardware_to_json(_read(_SHIPPED / f"{name}.toml", extended_by=()))


def _from_fields(fields: Mapping[str, Any]) -> Hardware:
    check_format(fields.get("format"))
    return build_hardware(checked_fields(fields))


def _locate(source: str | os.PathLike[str], folder: Path) -> Path:
    if isinstance(source, str) and (name := source.strip().lower()) in list_hardware():
        return _SHIPPED / f"{name}.toml"
    path = folder / os.path.expanduser(source)
    if path.suffix == ".toml" or os.sep in os.fspath(source) or os.path.isfile(path):
        return path
    name = os.fspath(source)
    if os.path.isfile(f"{path}.toml"):
        raise InputError(f"unknown hardware {name!r}. To use the file of that name, write {name}.toml.")
    raise unknown_name("hardware", name, list_hardware())


def _read(path: Path, extended_by: tuple[str, ...]) -> Hardware:
    text = read_text(path)
    with _naming(path):
        if os.path.realpath(path) in extended_by:
            raise InputError("extends leads back to this file. Extend a spec that does not depend on it.")
        fields = {"format": 1, "name": path.stem, **tomllib.loads(text)}
        base = fields.pop("extends", None)
        if base is None:
            return _from_fields(fields)
        if not isinstance(base, str):
            raise InputError(f'extends is {base!r:.60}. Give one shipped name or path, such as "a100-80gb".')
        check_format(fields["format"])
        overlay = {"description": None} | checked_fields(fields)
        return overlaid(_read(_locate(base, path.parent), (*extended_by, os.path.realpath(path))), overlay)


@contextmanager
def _naming(place: object) -> Iterator[None]:
    """Put `place` before the message of any mistake found inside the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f'{place}: not valid TOML: {error}. Text and sizes go in quotes, as in "228 KiB".') from None
    except json.JSONDecodeError as error:
        raise InputError(f"{place}: not valid JSON: {error}.") from None
