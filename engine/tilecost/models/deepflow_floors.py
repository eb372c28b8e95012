"""Floors under the costs of a set of DeepFlow's candidates. Each grows with every small term, so `cost` serves."""

from collections.abc import Mapping

from tilecost.machine.spec import Hardware
from tilecost.models.base import Array
from tilecost.models.deepflow import LEVELS, DeepFlow
from tilecost.models.floors import Floors, Stages
from tilecost.models.orders import INNERMOST, SIDES


def deepflow_floors(
    model: DeepFlow, hardware: Hardware, choice: Mapping[str, Array], objective: str, maximize: bool
) -> Floors | None:
    # Upstream's rule compares floats exactly, and a floor may round differently from the cost that it equals.
    return None if maximize or model.ties == "upstream" else DeepFlowFloors(model, objective)


class DeepFlowFloors(Floors):
    words = ("order",)

    def __init__(self, model: DeepFlow, objective: str) -> None:
        super().__init__(model)
        self.kinds = {"order": INNERMOST}
        self.parts = [f"{level}_time" for level in LEVELS] if objective == "time" else [objective]

    def drivers(self, output: str, kinds: Mapping[str, int]) -> Stages:
        l2, l1 = ([f"{level}_{side}" for side in SIDES] for level in ("l2", "l1"))
        return [l2] if output.startswith("dram") else [l1, l2]
