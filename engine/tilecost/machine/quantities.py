"""Figures written with a unit, such as "228 KiB". The end of a field's name says which units suit it."""

import math
import re
from decimal import Decimal

from tilecost.errors import InputError

MISSING = "-"
_PREFIXES = dict(zip(range(-6, 7), ("a", "f", "p", "n", "µ", "m", "", "k", "M", "G", "T", "P", "E"), strict=True))
_DECIMAL = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "P": 10**15}
_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50}
_SMALL = {"": "1", "m": "1e-3", "u": "1e-6", "µ": "1e-6", "μ": "1e-6", "n": "1e-9", "p": "1e-12", "f": "1e-15"}

# (pattern of the field's name, prefixes, base unit, example)
_KINDS = (
    (r"bytes_per_second$", _DECIMAL | _BINARY, "B/s", "900 GB/s"),
    (r"flops_per_second", _DECIMAL, "FLOP/s", "312 TFLOP/s"),
    (r"joules_per_", _SMALL, "J", "0.6 pJ"),
    (r"bytes(_per_\w+)?$", _DECIMAL | _BINARY, "B", "228 KiB"),
    (r"hz$", _DECIMAL, "Hz", "1.41 GHz"),
    (r"seconds$", _SMALL, "s", "3 us"),
)


def base_unit(field: str) -> str | None:
    """The unit in which the dotted `field` is held, or None if it has none."""
    return next((unit for pattern, _, unit, _ in _KINDS if re.search(pattern, field)), None)


def parse_quantity(field: str, text: str) -> int | float:
    """The value of `text` in the base unit of the dotted `field`; an int when it is whole."""
    kind = next((kind for kind in _KINDS if re.search(kind[0], field)), None)
    if kind is None:
        raise InputError(f"{field} is the text {text!r}. Give a plain number, without quotes.")
    _, prefixes, unit, example = kind
    scales = {prefix + unit: scale for prefix, scale in prefixes.items()} | {"": 1}
    parts = re.fullmatch(r"\s*([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)\s*(\S*)\s*", text)
    if parts is None or parts[2] not in scales:
        units = ", ".join(name for name in scales if name)
        raise InputError(f'{field} is {text!r}. Write a number and a unit, such as "{example}". Units: {units}.')
    value = Decimal(parts[1]) * Decimal(str(scales[parts[2]]))
    return int(value) if value == int(value) else float(value)


def si(value: float, unit: str) -> str:
    """Three significant digits with a decimal prefix, as in "312 TFLOP/s"."""
    if not math.isfinite(value):
        return MISSING
    rounded = float(f"{value:.3g}")
    power = min(max(math.floor(math.log10(abs(rounded)) / 3), -6), 6) if rounded else 0
    return f"{digits(rounded / 1000.0**power)} {_PREFIXES[power]}{unit}"


def digits(value: float) -> str:
    """Three significant digits, or all those before the point."""
    if not math.isfinite(value):
        return MISSING
    return f"{value:.0f}" if value == 0 or abs(value) >= 99.95 else f"{value:#.3g}"


def capacity(value: float) -> str:
    """Bytes held, in the binary units that memories use."""
    if not math.isfinite(value):
        return MISSING
    power = min(max(int(value).bit_length() - 1, 0) // 10, 5)
    return f"{value / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB')[power]}"
