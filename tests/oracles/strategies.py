"""Runs `optimize` with one way of searching, whatever the size of the space."""

from unittest.mock import patch

import tilecost as tc
from tilecost.sweep.search import choosing, winners
from tilecost.sweep.search.plain.search import PlainSearch


def plainly(*arguments, **options):
    with patch.object(winners, "strategy_for", lambda problem, goal, backend: PlainSearch(problem, goal)):
        return tc.optimize(*arguments, **options)


def with_bounds(*arguments, **options):
    def bounded(problem, goal, backend):
        strategy = choosing.bounded_search(problem, goal)
        assert strategy
        strategy.fewest_compiled_rows = 1
        return strategy

    with patch.object(winners, "strategy_for", bounded), patch.object(choosing, "FEWEST_TO_BOUND", 1):
        return tc.optimize(*arguments, **options)
