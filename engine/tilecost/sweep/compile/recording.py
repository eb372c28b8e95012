"""Tapes of the shipped models' formulas. A user's model may call anything, so it always runs as it is written."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from tilecost.models.base import Array
from tilecost.models.registry import is_shipped
from tilecost.sweep.compile.packing import Formula, Key, Packer
from tilecost.sweep.inputs.problem import Problem


@dataclass(frozen=True)
class Setting:
    """A formula with the figures that all rows share. Equal settings share tapes."""

    formula: Formula
    constants: Mapping[Key, np.float64] = field(compare=False)
    lists: Mapping[str, Array] = field(compare=False)
    figures: Hashable

    @classmethod
    def of(cls, packer: Packer, lists: Mapping[str, Array]) -> "Setting":
        constants = packer.constants
        numbers = np.array(list(constants.values())).tobytes()
        figures = (tuple(constants), numbers, *(one.tobytes() for one in lists.values()))
        return cls(packer.formula, constants, lists, figures)

    def samples(self, rank: int, grids: Iterable[Key] = ()) -> dict[Key, Array]:
        """What to record with."""
        return dict.fromkeys([*self.formula.scalars, *grids], np.ones((1,) * rank)) | dict(self.constants)


def can_record(problem: Problem) -> bool:
    return is_shipped(problem.model) and problem.compiles
