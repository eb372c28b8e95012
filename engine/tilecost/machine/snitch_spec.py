"""The `[snitch]` table of a hardware spec."""

from typing import Annotated

from msgspec import Meta

from tilecost.machine.section import Count, Section

_Cycles = Annotated[int, Meta(ge=0)]


class SnitchCore(Section, frozen=True, kw_only=True):
    """One Snitch core running xDSL's matmul, as the `snitch` model costs it."""

    fpu_latency_cycles: Count
    call_cycles: _Cycles  # entering the kernel and setting up its streams
    row_loop_cycles: _Cycles  # more set-up, once, when C has several rows
    column_loop_cycles: _Cycles  # and when a row has several groups of interleaved outputs
    group_cycles: _Cycles  # lost between one group and the next
    scalar_call_cycles: _Cycles
    scalar_mac_cycles: Count
    max_interleave: Count  # the registers hold no more accumulators
    measured_interleaves: tuple[Count, ...] = ()
