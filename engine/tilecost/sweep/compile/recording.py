"""Tapes of the shipped models' formulas. A user's model may call anything, so it always runs as it is written."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from tilecost.models.base import Array
from tilecost.models.registry import is_shipped
from tilecost.sweep.compile.packing import Formula, Key, Packer, Source
from tilecost.sweep.inputs.problem import Problem

MOST_MACHINES = 4
WORTH_RECORDING = 2**10  # rows


@dataclass(frozen=True)
class Setting:
    """A formula with the figures that all rows share. Equal settings share tapes."""

    formula: Formula
    constants: Mapping[Key, np.float64] = field(compare=False)
    lists: Mapping[str, Array] = field(compare=False)
    figures: Hashable

    @classmethod
    def of(cls, packer: Packer) -> "Setting":
        """A loop over machines would spend its time recording, so its small calls share one general tape."""
        setting, known = cls._folding(packer, packer.constants), _figures_recorded_for(packer.formula)
        if len(known) < MOST_MACHINES:
            known.add(setting.figures)
        if setting.figures in known or packer.rows >= WORTH_RECORDING:
            return setting
        return cls._folding(packer, {key: value for key, value in packer.constants.items() if _is_flag(key, value)})

    @classmethod
    def _folding(cls, packer: Packer, constants: Mapping[Key, np.float64]) -> "Setting":
        numbers = np.array(list(constants.values())).tobytes()
        figures = (tuple(constants), numbers, *(one.tobytes() for one in packer.lists.values()))
        return cls(packer.formula, constants, packer.lists, figures)

    def samples(self, rank: int, grids: Iterable[Key] = ()) -> dict[Key, Array]:
        """What to record with."""
        return dict.fromkeys([*self.formula.scalars, *grids], np.ones((1,) * rank)) | dict(self.constants)


def can_record(problem: Problem) -> bool:
    return is_shipped(problem.model) and problem.compiles


def _is_flag(key: Key, value: np.float64) -> bool:
    """Whether it decides which terms a formula needs: a flag, a width, or a figure that is left out."""
    return key[0] == Source.TABLE or value in (0, 1) or bool(np.isnan(value))


@lru_cache(maxsize=64)
def _figures_recorded_for(formula: Formula) -> set[Hashable]:
    return set()
