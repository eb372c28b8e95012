"""Find a spec by shipped name or path, in a dict or in a result, and read it."""

import json
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, overload

import msgspec

from tilecost.errors import InputError, unknown_name
from tilecost.files import read_text
from tilecost.machine.changes import nested_changes, overlaid
from tilecost.machine.rules import build_hardware, check_format, peak_disagreements
from tilecost.machine.scalesim import scalesim_fields
from tilecost.machine.schema import checked_fields
from tilecost.machine.spec import Hardware
from tilecost.parsing import parse_text

if TYPE_CHECKING:
    from typing_extensions import TypeIs
    from xarray import Dataset

HardwareLike: TypeAlias = str | os.PathLike[str] | Hardware | Mapping[str, Any]
Machines: TypeAlias = Sequence[HardwareLike]

_SHIPPED = Path(str(files("tilecost.hw_specs")))
_OTHER_TOOLS = {
    "a Timeloop architecture in YAML": r"^architecture:",
    "an AccelForge or Timeloop architecture in YAML": r"^arch:",
    "a ZigZag accelerator in YAML": r"^(memories|operational_array):",
}


def list_hardware() -> list[str]:
    """List the machines that ship with tilecost.

    Returns
    -------
    list of str
        Their names, which `load_hardware` and every sweep accept.

    Examples
    --------
    >>> import tilecost as tc
    >>> "h100-sxm" in tc.list_hardware()
    True
    """
    return list(_shipped_names())


@overload
def load_hardware(hardware: "Dataset", changes: Mapping[str, Any] | None = None) -> Any: ...
@overload
def load_hardware(hardware: HardwareLike, changes: Mapping[str, Any] | None = None) -> Hardware: ...
def load_hardware(hardware: Any, changes: Mapping[str, Any] | None = None) -> Any:
    """Load and check a machine's spec, and change some of its figures if asked.

    Parameters
    ----------
    hardware : str, path, dict, Hardware or xarray.Dataset
        A shipped name, a TOML file, a dict of the fields that such a file has (`extends` among them), a SCALE-Sim
        `.cfg` file, a `Hardware`, or a result, which carries the spec that produced it.
    changes : mapping, optional
        New values by dotted field, as in `{"l1.capacity_bytes": "1 MiB", "cores": 64}`. None removes a figure. Rates
        that are not given follow the array's cell count.

    Returns
    -------
    Hardware
        For a result that has a dimension of machines, a list with one for each.

    Examples
    --------
    >>> import tilecost as tc
    >>> tc.load_hardware("a100-80gb", {"cores": 54}).cores
    54
    >>> tc.load_hardware({
    ...     "name": "toy",
    ...     "clock_hz": "1 GHz",
    ...     "array": {"rows": 16, "columns": 16, "macs_per_cycle": {"int8": 256}},
    ...     "levels": {
    ...         "dram": {"bandwidth_bytes_per_second": "32 GB/s"},
    ...         "buffer": {"bandwidth_bytes_per_second": "256 GB/s", "capacity_bytes": "256 KiB"},
    ...     },
    ... })
    <Hardware toy: 512 GOP/s int8, dram 32.0 GB/s, buffer 256 KiB>
    """
    is_result = hasattr(hardware, "attrs")
    if isinstance(hardware, str) and hardware in _shipped_names():
        spec = msgspec.json.decode(_shipped_json(hardware), type=Hardware)  # a copy, since its tables can be edited
    elif isinstance(hardware, Hardware):
        with _naming(hardware.name):
            checked = _checked_json(msgspec.msgpack.encode(hardware, enc_hook=lambda number: number.tolist()))
        spec = msgspec.json.decode(checked, type=Hardware)
    elif isinstance(hardware, str | os.PathLike):
        spec = _read(_locate(hardware, Path()), extended_by=())
    elif isinstance(hardware, Mapping) and not is_result:
        spec = _from_dict(hardware)
    elif is_result and (specs := specs_in(hardware)):
        machines = [hardware_from_json(text) for text in specs.values()]
        if "hardware_specs" in hardware.attrs and "hardware" in hardware.dims:
            return [load_hardware(machine, changes) for machine in machines]
        if len(machines) > 1:
            raise InputError("The result no longer says which of its machines it is for. Select it without drop=True.")
        spec = machines[0]
    else:
        raise InputError(
            f"hardware is a {type(hardware).__name__} that holds no spec. Give one machine: a shipped name, a TOML "
            "file's path, a dict, a Hardware, or a result that has kept its attributes."
        )
    if changes is not None:
        with _naming("changes"):
            spec = overlaid(spec, checked_fields(nested_changes(spec, changes)))
            check_format(spec.format)
    if changes is not None or not (is_result or isinstance(hardware, Hardware)):  # those were warned of when read
        for message in peak_disagreements(spec).values():
            warnings.warn(f"{spec.name}: {message}", stacklevel=2)
    return spec


def names_several(hardware: Any) -> "TypeIs[Machines]":
    """Whether `hardware` is a list of machines, even a list of one."""
    is_one = isinstance(hardware, str | bytes | os.PathLike | Mapping) or not hasattr(hardware, "__len__")
    return not is_one and getattr(hardware, "ndim", 1) == 1


def load_machines(hardware: Machines) -> dict[str, Hardware]:
    """Each machine under its name, with a number after a name that comes again."""
    machines: dict[str, Hardware] = {}
    for given in sorted(hardware, key=str) if isinstance(hardware, set | frozenset) else hardware:
        machine = load_hardware(given)
        labels = (machine.name, *(f"{machine.name} ({number + 2})" for number in range(len(machines))))
        machines[next(label for label in labels if label not in machines)] = machine
    if not machines:
        raise InputError("hardware is an empty list. Give at least one machine.")
    return machines


def specs_in(result: Any) -> dict[str, str]:
    """The JSON of each spec that a result carries, by label. Of several, those that it still holds."""
    if "hardware_specs" not in result.attrs:
        spec = result.attrs.get("hardware_spec")
        return {result.attrs.get("hardware", ""): spec} if spec else {}
    specs = parse_text("hardware_specs", result.attrs["hardware_specs"], "json")
    labels = result["hardware"].values.ravel().tolist() if "hardware" in result.coords else list(specs)
    for label in set(labels) - specs.keys():
        raise unknown_name("machine", label, specs, place="The result's coordinate hardware")
    return {label: json.dumps(specs[label]) for label in labels}


def hardware_to_json(hardware: Hardware) -> str:
    """The spec as results carry it, in their attribute `hardware_spec`."""
    return msgspec.json.encode(hardware).decode()


def hardware_from_json(text: str) -> Hardware:
    """The spec that `hardware_to_json` wrote."""
    fields = parse_text("hardware_spec", text, "json")
    with _naming("hardware_spec"):
        return _from_fields(fields)


@cache
def _shipped_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in _SHIPPED.glob("*.toml")))


@lru_cache(maxsize=64)
def _checked_json(packed: bytes) -> str:
    return hardware_to_json(_from_fields(msgspec.msgpack.decode(packed)))


@cache
def _shipped_json(name: str) -> str:
    return hardware_to_json(_read(_SHIPPED / f"{name}.toml", extended_by=()))


def _from_fields(fields: Mapping[str, Any]) -> Hardware:
    check_format(fields.get("format"))
    return build_hardware(checked_fields(fields))


def _from_dict(given: Mapping[str, Any]) -> Hardware:
    fields = dict(given)
    base = fields.pop("extends", None)
    with _naming("hardware"):
        if base is None:
            return _from_fields({"format": 1, "name": "custom", **fields})
        extended = load_hardware(base)
        check_format(fields.get("format", 1))
        return overlaid(extended, checked_fields(nested_changes(extended, fields)))


def _locate(source: str | os.PathLike[str], folder: Path) -> Path:
    if isinstance(source, str) and (name := source.strip().lower()) in list_hardware():
        return _SHIPPED / f"{name}.toml"
    path = folder / os.path.expanduser(source)
    if path.suffix.lower() in (".toml", ".cfg") or os.sep in os.fspath(source) or os.path.isfile(path):
        return path
    name = os.fspath(source)
    if os.path.isfile(f"{path}.toml"):
        raise InputError(f"unknown hardware {name!r}. To use the file of that name, write {name}.toml.")
    raise unknown_name("hardware", name, list_hardware())


def _read(path: Path, extended_by: tuple[str, ...]) -> Hardware:
    stated = scalesim_fields(path) if path.suffix.lower() == ".cfg" else _parse(path)
    with _naming(path):
        if os.path.realpath(path) in extended_by:
            raise InputError("extends leads back to this file. Extend a spec that does not depend on it.")
        fields = {"format": 1, "name": path.stem, **stated}
        base = fields.pop("extends", None)
        if base is None:
            return _from_fields(fields)
        if not isinstance(base, str):
            raise InputError(f'extends is {base!r:.60}. Give one shipped name or path, such as "a100-80gb".')
        check_format(fields["format"])
        overlay = {"description": None} | checked_fields(fields)
        return overlaid(_read(_locate(base, path.parent), (*extended_by, os.path.realpath(path))), overlay)


def _parse(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return dict(parse_text(str(path), text, "toml"))
    except InputError as error:
        if "not valid" not in str(error):
            raise
        kinds = [kind for kind, mark in _OTHER_TOOLS.items() if re.search(mark, text, re.MULTILINE)]
        if not kinds and path.suffix.lower() not in (".yaml", ".yml", ".json"):
            raise InputError(f'{error} Text and sizes go in quotes, as in "228 KiB".') from None
        kind = kinds[0] if kinds else f"{path.suffix[1:].upper().replace('YML', 'YAML')}"
        raise InputError(
            f"{path}: this is {kind}, and a spec is TOML. Copy its figures into one; `tilecost hardware tpu-v5e -o "
            "mine.toml` writes a start."
        ) from None


@contextmanager
def _naming(place: object) -> Iterator[None]:
    """Put `place` before the message of any mistake found inside the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except RecursionError:
        raise InputError(f"{place}: nested too deeply to be a spec. Flatten it.") from None
