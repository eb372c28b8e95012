"""How a machine's levels are arranged. It decides which formulas are built, so it is known when compiling."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from tilecost.machine.description import OPERANDS, Description


@dataclass(frozen=True)
class Structure:
    """Levels that stand beside each other form one tier, and share its tile and loops. DRAM is tier 0."""

    levels: tuple[str, ...]
    per_core: tuple[bool, ...]
    holds: tuple[tuple[str, ...], ...]
    tier_numbers: tuple[int, ...]
    sparsity: str = ""  # the pattern whose zeros the array skips, or "any"

    @classmethod
    def of(cls, spec: Description) -> "Structure":
        levels = spec.levels.values()
        starts_tier = [level.beside is None for level in levels]
        return _shared(
            tuple(spec.levels),
            tuple(level.per_core for level in levels),
            tuple(tuple(sorted(level.holds)) for level in levels),
            tuple(sum(starts_tier[1 : at + 1]) for at in range(len(starts_tier))),
            spec.array.sparsity,
        )

    @classmethod
    def plain(cls, levels: Sequence[str], per_core: Sequence[bool]) -> "Structure":
        """Each level inside the last, and holding everything."""
        return cls(tuple(levels), tuple(per_core), (OPERANDS,) * len(levels), tuple(range(len(levels))))

    @cached_property
    def tiers(self) -> tuple[str, ...]:
        """The first level of each tier, after which its axes are named."""
        return tuple(self.levels[self.tier_numbers.index(tier)] for tier in range(self.tier_numbers[-1] + 1))

    @cached_property
    def item_tier(self) -> int:
        """The tier whose innermost loop makes a work item: the outermost per-core one, or else the innermost."""
        return self.tier_numbers[self.per_core.index(True) if any(self.per_core) else -1]

    def tier(self, level: str) -> int:
        return self.tier_numbers[self.levels.index(level)]

    def held(self, level: str) -> tuple[str, ...]:
        return self.holds[self.levels.index(level)]

    def is_per_core(self, level: str) -> bool:
        return self.per_core[self.levels.index(level)]

    def outer_holder(self, level: str, operand: str) -> str | None:
        """The level that fills this one with the operand. With none, the whole operand lives here."""
        return next((name for name in self._holders(operand)[::-1] if self.tier(name) < self.tier(level)), None)

    def inner_holder(self, level: str, operand: str) -> str | None:
        """The level that this one sends the operand to. With none, it feeds the array."""
        return next((name for name in self._holders(operand) if self.tier(name) > self.tier(level)), None)

    def sole_source(self, level: str) -> str | None:
        """The level that exchanges all its operands with this one and with no other, if there is one."""
        sources = {self.outer_holder(level, operand) for operand in self.held(level)}
        source = sources.pop()
        return source if source and not sources and self.held(source) == self.held(level) else None

    def _holders(self, operand: str) -> list[str]:
        return [name for name, held in zip(self.levels, self.holds, strict=True) if operand in held]


_shared = lru_cache(maxsize=256)(Structure)  # so that each works its properties out once
