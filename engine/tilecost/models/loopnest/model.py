"""The axes and outputs of `loopnest`, and what a search may assume about them."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from tilecost.machine.spec import Hardware
from tilecost.models.base import Array, Axis, Gemm, Machine, Model, Output, common_outputs
from tilecost.models.energy import energy_outputs
from tilecost.models.levels import overflow_reasons
from tilecost.models.loopnest.array import DATAFLOWS
from tilecost.models.loopnest.costs import TRANSFERS, cost_terms, small_terms
from tilecost.models.loopnest.nest import REUSES, Nest, item_level
from tilecost.models.orders import ORDERS, SIDES, running_order

SHARED_LADDER = tuple(2**power for power in range(4, 15))
PER_CORE_LADDER = tuple(2**power for power in range(4, 10))


@dataclass(frozen=True)
class Loopnest(Model):
    """Exact traffic, cycles, time and energy of a tiled loop nest, on any number of memory levels."""

    name = "loopnest"
    reads_sections = False

    def axes(self, hardware: Hardware) -> Mapping[str, Axis]:
        axes: dict[str, Axis] = {}
        for name in _on_chip(hardware):
            level = hardware.levels[name]
            ladder = level.tile_sides or (PER_CORE_LADDER if level.per_core else SHARED_LADDER)
            axes |= {f"{name}_{side}": Axis(ladder, long_name=f"{name} tile along {side}") for side in SIDES}
            axes[f"{name}_order"] = Axis(ORDERS, words=ORDERS, long_name=f"order of the loops over {name} tiles")
        axes["dataflow"] = Axis(hardware.array.dataflows, words=tuple(DATAFLOWS), static=True)
        axes["reuse"] = Axis("refill", words=REUSES, static=True)
        return axes

    def outputs(self, hardware: Hardware) -> Mapping[str, Output]:
        on_chip = _on_chip(hardware)
        return {
            **common_outputs(reasons=overflow_reasons(on_chip), bounds=("compute", *hardware.levels)),
            **{f"{name}_bytes": Output("bytes", f"{name} traffic", count=True) for name in hardware.levels},
            **energy_outputs(hardware),
            **_WORK_OUTPUTS,
            **_TIME_OUTPUTS,
            **{f"{name}_time": Output("seconds", f"{name} transfer time") for name in hardware.levels},
            **{f"{name}_needed_bytes": Output("bytes", f"room needed in {name}", count=True) for name in on_chip},
            **{
                f"{name}_{operand}_{direction}_bytes": Output(
                    "bytes", f"{name} {direction}s of {operand.upper()}", count=True
                )
                for name in hardware.levels
                for operand, direction in TRANSFERS
            },
        }

    def prepare(self, xp: ModuleType, gemm: Gemm, choice: Mapping[str, Array], machine: Machine) -> Mapping[str, Array]:
        return small_terms(Nest(xp, gemm, choice, machine))

    def cost(self, xp: ModuleType, gemm: Gemm, choice: Mapping[str, Array], machine: Machine) -> Mapping[str, Array]:
        return cost_terms(Nest(xp, gemm, choice, machine))

    def check(self, hardware: Hardware, gemm: Gemm, choice: Mapping[str, Array]) -> None:
        for code, name in enumerate(DATAFLOWS):
            if name not in hardware.array.dataflows and np.any(choice["dataflow"] == code):
                message = f"{hardware.name} does not list the dataflow {name!r}; it is costed as if the array had it."
                warnings.warn(message, stacklevel=4)

    def identity(self, xp: ModuleType, gemm: Gemm, choice: Mapping[str, Array], machine: Machine) -> Sequence[Array]:
        nest = Nest(xp, gemm, choice, machine)
        parts = [nest.dataflow, nest.reuse]
        for level, order in nest.orders.items():
            repeats = {side: nest.tile(side, level) < nest.tile(side, level - 1) for side in SIDES}
            parts += [*(nest.tile(side, level) for side in SIDES), running_order(order, repeats)]
        return parts

    def tile_chains(self, hardware: Hardware) -> Mapping[str, Sequence[str]]:
        return {side: [f"{name}_{side}" for name in _on_chip(hardware)] for side in SIDES}

    def local_axes(
        self, hardware: Hardware, choice: Mapping[str, Array], objective: str, maximize: bool
    ) -> Mapping[str, str]:
        """Under `refill`, an order moves only its parent's traffic, unless it also shapes work items or the array's."""
        favours_traffic = maximize != (objective == "peak_fraction") and objective != "utilization"
        one_operand = re.search(r"_[abc]_(read|write)_bytes$", objective)
        if favours_traffic or one_operand or np.any(choice["reuse"] != REUSES.index("refill")):
            return {}
        names = list(hardware.levels)
        dealt_at = item_level([level.per_core for level in hardware.levels.values()])
        return {f"{names[at]}_order": f"{names[at - 1]}_bytes" for at in range(1, len(names) - 1) if at != dealt_at}


def _on_chip(hardware: Hardware) -> list[str]:
    return list(hardware.levels)[1:]


_WORK_OUTPUTS = {
    "flops": Output("flops", "useful operations", count=True),
    "macs": Output("multiply-adds", "useful multiply-adds", count=True),
    "issued_macs": Output("multiply-adds", "multiply-adds with padding", count=True),
    "compute_cycles": Output("cycles", "array cycles", count=True),
    "work_items": Output("1", "work items", count=True),
    "waves": Output("1", "waves of work items", count=True),
    "utilization": Output("1", "array utilisation"),
    "peak_fraction": Output("1", "share of the datasheet peak"),
    "lower_bound_bytes": Output("bytes", "lower bound on DRAM traffic"),
    "lower_bound_ratio": Output("1", "DRAM traffic over its lower bound"),
}
_TIME_OUTPUTS = {
    "launch_time": Output("seconds", "launch overhead"),
    "ideal_time": Output("seconds", "useful work at the achievable rate"),
    "padding_time": Output("seconds", "time lost to part-filled folds"),
    "fill_time": Output("seconds", "time lost to load, fill and drain"),
    "wave_time": Output("seconds", "time lost to part-filled waves"),
    "stall_time": Output("seconds", "time lost to bandwidth"),
    "compute_time": Output("seconds", "compute time"),
}
