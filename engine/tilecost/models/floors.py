"""What a search can know of a whole set of candidates without costing any: floors under their outputs.

A model's small terms each depend on one side's tiles, or on one loop order. A set takes the most favourable value of
each term among its members. If the outputs never fall as a term gets worse, costing that one imagined candidate gives
a floor under them all.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType, ModuleType
from typing import Any

from tilecost.models.base import Array, Machine, Model

Stages = Sequence[Sequence[str]]  # axes, in groups; those of a group are narrowed side by side


class Floors:
    """The floors of one model on one machine, for one objective.

    The axes of the model's `tile_chains`, and those in `words`, may take several values within a set. Others take one.
    """

    words: Sequence[str] = ()
    kinds: Mapping[str, Sequence[int]] = MappingProxyType({})  # for some of those, each word's kind; no set mixes kinds
    parts: Sequence[str] = ()  # the outputs that the objective is made of

    def __init__(self, model: Model) -> None:
        self.model = model

    def prepare(self, xp: ModuleType, gemm: Any, choice: Mapping[str, Array], machine: Machine) -> Mapping[str, Array]:
        """The model's small terms, and any more that `cost` reads."""
        return self.model.prepare(xp, gemm, choice, machine)

    def more_is_better(self, term: str) -> bool:
        """Whether a set takes the term's largest value, and not its least."""
        return False

    def cost(self, xp: ModuleType, gemm: Any, choice: Mapping[str, Array], machine: Machine) -> Mapping[str, Array]:
        """The objective and the tie breakers at no worse than any member's, and `feasible` if any member may be."""
        return self.model.cost(xp, gemm, choice, machine)

    def drivers(self, output: str, kinds: Mapping[str, int]) -> Stages:
        """The axes to narrow first for a closer floor under a part or a tie breaker. They change only the speed."""
        raise NotImplementedError
