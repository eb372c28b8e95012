"""The three formulas of a bounded search, as tapes: the small terms, a set's floors and a candidate's costs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tilecost.models.base import Array
from tilecost.models.floors import Floors
from tilecost.sweep.compile.packing import Formula, Key, Source
from tilecost.sweep.compile.recording import Setting
from tilecost.sweep.compile.symbols import record
from tilecost.sweep.compile.tape import Tape
from tilecost.sweep.search.goal import Goal

FEASIBLE, KEY, PART, IDENTITY = "feasible", "key", "part", "identity"


@dataclass(frozen=True)
class Question:
    """All that decides the formulas, apart from the machine's figures."""

    formula: Formula
    goal: Goal
    factor_axes: tuple[tuple[str, ...], ...]
    index_words: int
    floors: Floors = field(compare=False)  # which follow from the formula and the goal

    @property
    def key_count(self) -> int:
        return 1 + len(self.goal.tie_breakers) + self.index_words

    def floor(self, xp: Any, values: Mapping[Key, Array], lists: Mapping[str, Array]) -> dict[Any, Array]:
        """`values` has each term at its least, so one of which more is better is negated."""
        return self._keys(xp, values, self.floors.cost(xp, *self._arguments(values, lists)))

    def exact(self, xp: Any, values: Mapping[Key, Array], lists: Mapping[str, Array]) -> dict[Any, Array]:
        model, arguments = self.formula.model, self._arguments(values, lists)
        costs = model.cost(xp, *arguments)
        identity = model.identity(xp, *arguments) if self.goal.places > 1 else []
        parts = {(PART, at): costs[part] for at, part in enumerate(self.floors.parts)}
        return self._keys(xp, values, costs) | parts | {(IDENTITY, at): part for at, part in enumerate(identity)}

    def small_terms(self, xp: Any, values: Mapping[Key, Array], lists: Mapping[str, Array]) -> dict[Key, Array]:
        terms = self.floors.prepare(xp, *self.formula.arguments(values, lists, np.float64))
        prepared = {(Source.PREPARED, name): xp.asarray(term).astype(np.float64) for name, term in terms.items()}
        return self._signed({**values, **prepared})

    def _arguments(self, values: Mapping[Key, Array], lists: Mapping[str, Array]) -> tuple[Any, ...]:
        return self.formula.arguments(self._signed(values), lists, np.float64)

    def _signed(self, values: Mapping[Key, Array]) -> dict[Key, Array]:
        more_is_better = self.floors.more_is_better
        return {
            key: -one if key[0] == Source.PREPARED and more_is_better(key[1]) else one for key, one in values.items()
        }

    def _keys(self, xp: Any, values: Mapping[Key, Array], costs: Mapping[str, Array]) -> dict[Any, Array]:
        goal, owners = self.goal, range(len(self.factor_axes) + 1)
        index = [sum(values[index_key(owner, word)] for owner in owners) for word in range(self.index_words)]
        objective = -costs[goal.objective] if goal.maximize else costs[goal.objective]
        keys = [objective, *(costs[name] for name in goal.tie_breakers), *index]
        return {FEASIBLE: costs["feasible"]} | {(KEY, at): key for at, key in enumerate(keys)}


class Formulas(NamedTuple):
    small_terms: tuple[Tape, ...]  # those that vary with the lane alone, then those of each factor
    floor: Tape
    exact: Tape
    widths: tuple[int, ...]  # how many terms each of those owners has
    places: tuple[tuple[Key, tuple[int, int]], ...]  # each term's owner and column; equal terms share one


def index_key(owner: int, word: int) -> Key:
    """Owner 0 is the lane, and factors count from 1."""
    return Source.INDEX, f"{owner}.{word}"


@lru_cache(maxsize=64)
def formulas_for(question: Question, setting: Setting) -> Formulas:
    """A sample has length 2 along its factor's own axis, so a term's shape shows which factor it belongs to."""
    rank = 1 + len(question.factor_axes)
    samples = setting.samples(rank)
    for owner, axes in enumerate([(), *question.factor_axes]):
        own = [*((Source.AXIS, axis) for axis in axes), *(index_key(owner, w) for w in range(question.index_words))]
        shape = [2 if at == owner else 1 for at in range(1, rank + 1)]
        samples |= dict.fromkeys(own, np.ones(shape))
    terms = record(lambda xp, values: question.small_terms(xp, values, setting.lists), samples)
    flat = {key: np.ones(1) if term.ndim else term for key, term in terms.items()}
    floor, exact = (
        Tape(record(lambda xp, values, of=of: of(xp, values, setting.lists), flat))  # type: ignore[misc]
        for of in (question.floor, question.exact)
    )
    columns: list[dict[int, Key]] = [{} for _ in range(rank)]
    places = {}
    for key in dict.fromkeys([*(index_key(owner, 0) for owner in range(rank)), *floor.inputs, *exact.inputs]):
        assert terms[key].shape.count(2) <= 1, "a small term may depend on one factor at most"
        owner = (int(np.argmax(terms[key].shape)) + 1) * (2 in terms[key].shape)
        columns[owner].setdefault(terms[key].number, key)
        places[key] = owner, list(columns[owner]).index(terms[key].number)
    small_terms = tuple(Tape({key: terms[key] for key in own.values()}) for own in columns)
    return Formulas(small_terms, floor, exact, tuple(map(len, columns)), tuple(places.items()))
