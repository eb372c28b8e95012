"""The schema of a hardware spec. Peaks are dense, and each field's name ends in its unit."""

import os
from typing import Literal

import tomli_w
from msgspec import to_builtins

from tilecost.dtypes import canonical_dtype
from tilecost.errors import InputError, unknown_name
from tilecost.files import replacing
from tilecost.machine.gpu_spec import GpuSpec
from tilecost.machine.section import Count, Fraction, NonNegative, Positive, Section
from tilecost.machine.snitch_spec import SnitchCore

SPEC_FORMAT = 1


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
    gpu: GpuSpec | None = None
    snitch: SnitchCore | None = None
    sources: dict[str, str] = {}  # noqa: RUF012 (dotted field -> where the figure was read)
    estimates: dict[str, str] = {}  # noqa: RUF012 (dotted field -> how it was estimated or fitted)

    def peak(self, dtype: str = "bf16", *, achievable: bool = False) -> float:
        """The chip's dense FLOP/s, or with `achievable` the part of it that a large GEMM sustains."""
        rates = self.array.macs_per_cycle
        name = canonical_dtype(dtype)
        if name not in rates:
            raise InputError(f"{self.name} does not support {name}. Its types are {', '.join(rates)}.")
        fraction = self.array.achievable_fraction if achievable else 1.0
        return 2 * self.cores * rates[name] * self.clock_hz * fraction

    def bandwidth(self, level: str = "dram", *, achievable: bool = False) -> float:
        """A level's bytes per second over all cores, or with `achievable` the part of it that is sustained."""
        if level not in self.levels:
            raise unknown_name("level", level, self.levels, place=self.name)
        memory = self.levels[level]
        copies = self.cores if memory.per_core else 1
        fraction = memory.achievable_fraction if achievable else 1.0
        return copies * memory.bandwidth_bytes_per_second * fraction

    def to_toml(self) -> str:
        """The text of a spec file that loads as an equal machine."""
        return tomli_w.dumps(to_builtins(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the spec as a TOML file."""
        with replacing(path) as draft:
            draft.write_text(self.to_toml(), encoding="utf-8")

    def __hash__(self) -> int:
        return hash((self.name, self.cores, self.clock_hz))

    def __repr__(self) -> str:
        from tilecost.machine.display import one_line

        return f"<Hardware {self.name}: {one_line(self)}>"

    def _repr_html_(self) -> str:
        from tilecost.machine.display import as_html

        return as_html(self)
