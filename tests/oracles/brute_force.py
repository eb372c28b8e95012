"""Ranks a whole landscape by the documented rule, one candidate at a time."""

import xarray as xr


def axes_of(result):
    return [name for name, variable in result.variables.items() if variable.attrs.get("role") == "axis"]


def nest_identity(levels):
    """Clamped tiles, the order of loops with more than one trip, and the other axes."""

    def identity(row):
        parent, parts = {side: row[side] for side in "mnk"}, [row["dataflow"], row["reuse"]]
        for level in levels:
            tile = {side: min(row[f"{level}_{side}"], parent[side]) for side in "mnk"}
            parts += [*tile.values(), tuple(side for side in row[f"{level}_order"] if tile[side] < parent[side])]
            parent = tile
        return tuple(parts)

    return identity


def ranking(landscape, objective, tie_breakers, identity, places, maximize=False):
    """The best `places` rows of one GEMM's landscape, as dicts."""
    names = list(dict.fromkeys([objective, "feasible", *tie_breakers, *axes_of(landscape), "m", "n", "k"]))
    columns = [array.transpose(*landscape.time.dims) for array in xr.broadcast(*(landscape[name] for name in names))]
    rows = [
        dict(zip(names, row, strict=True)) for row in zip(*(c.values.ravel().tolist() for c in columns), strict=True)
    ]
    left, winners = [row for row in rows if row["feasible"]], []
    while left and len(winners) < places:
        best = (max if maximize else min)(row[objective] for row in left)
        slack = 0 if isinstance(best, int) else 1e-9 * abs(best)
        tied = [row for row in left if abs(row[objective] - best) <= slack]
        winners.append(min(tied, key=lambda row: [row[name] for name in tie_breakers]))
        taken = identity(winners[-1])
        left = [row for row in left if identity(row) != taken] if len(winners) < places else left
    return winners


def assert_ranked_as(best, winners):
    """`best` is one GEMM's optimum on dimension `place`."""
    names = axes_of(best)
    found = [
        {name: best[name].isel(place=at, missing_dims="ignore").item() for name in names} for at in range(len(winners))
    ]
    assert found == [{name: row[name] for name in names} for row in winners]
    assert best.feasible.values.tolist() == [at < len(winners) for at in range(best.sizes["place"])]
