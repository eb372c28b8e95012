"""The search. It has one door: `find_winners` takes a problem and a goal, and gives the winners."""

from tilecost.sweep.search.choosing import warn_if_long
from tilecost.sweep.search.goal import Goal, checked_goal
from tilecost.sweep.search.ladder_ends import warn_of_ladder_ends
from tilecost.sweep.search.winners import Winners, find_winners

__all__ = ["Goal", "Winners", "checked_goal", "find_winners", "warn_if_long", "warn_of_ladder_ends"]
