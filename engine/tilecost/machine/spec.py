"""The schema of a hardware spec. Peaks are dense, and each field's name ends in its unit."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

SPEC_FORMAT = 1

Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Fraction = Annotated[float, Meta(gt=0, le=1)]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A table of a spec file."""


class MatrixArray(Section, frozen=True, kw_only=True):
    """One core's matrix unit. Tables are keyed by dtype."""

    rows: Count
    columns: Count
    macs_per_cycle: dict[str, Positive]
    dataflows: tuple[Literal["ws", "os", "is"], ...] = ("ws", "os", "is")
    overlap_folds: bool = False
    keeps_partial_sums: bool = False  # accumulators hold the C tile, so k steps do not send it to the innermost level
    achievable_fraction: Fraction = 1.0
    joules_per_mac: dict[str, NonNegative] = {}  # noqa: RUF012 (msgspec copies mutable defaults)
    bandwidth_bytes_per_second: Positive | None = None  # of its registers; only `deepflow` reads it


class Level(Section, frozen=True, kw_only=True):
    """One memory level. With `per_core`, capacity and bandwidth are those of one core's copy."""

    bandwidth_bytes_per_second: Positive
    capacity_bytes: Count | None = None
    per_core: bool = False
    buffers: Count = 1
    achievable_fraction: Fraction = 1.0
    latency_seconds: NonNegative = 0.0
    joules_per_byte: NonNegative | None = None
    tile_sides: tuple[Count, ...] | None = None


class Hardware(Section, frozen=True, kw_only=True):
    """A machine: cores with a matrix array each, under memory levels that run outermost first from `dram`."""

    format: int
    name: str
    description: str = ""
    cores: Count = 1
    clock_hz: Positive
    launch_seconds: NonNegative = 0.0
    peak_flops_per_second: dict[str, Positive] = {}  # noqa: RUF012 (as stated by the vendor; only a cross-check)
    array: MatrixArray
    levels: dict[str, Level]
    sources: dict[str, str] = {}  # noqa: RUF012 (dotted field -> where the figure was read)
    estimates: dict[str, str] = {}  # noqa: RUF012 (dotted field -> how it was estimated or fitted)
