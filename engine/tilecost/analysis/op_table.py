"""The ops that xDSL's two flows execute, side by side."""

import pandas as pd
import xarray as xr

from tilecost.analysis.inputs import only_dims
from tilecost.errors import InputError


def op_table(result: xr.Dataset) -> pd.DataFrame:
    """Compare the ops that xDSL's scalar and Snitch flows execute for one GEMM.

    Parameters
    ----------
    result : xarray.Dataset
        One GEMM on one machine, from the model `snitch` with `space={"flow": ["scalar", "snitch"]}`.

    Returns
    -------
    pandas.DataFrame
        A row for each op that either flow runs, and a last row `total`. The columns are `scalar`, `snitch` and their
        `difference`, which is Snitch's count less the scalar flow's.

    Examples
    --------
    >>> import tilecost as tc
    >>> space = {"flow": ["scalar", "snitch"]}
    >>> best = tc.optimize(tc.gemms(4, 8, 16, dtype="fp64"), "snitch", model="snitch", space=space)
    >>> list(tc.analysis.op_table(best))
    ['scalar', 'snitch', 'difference']
    """
    flows = ["scalar", "snitch"]
    if "op_count" not in getattr(result, "data_vars", ()) or sorted(result.indexes.get("flow", ())) != flows:
        raise InputError(
            f'op_table needs both flows. Give it a result of model="snitch" with space={{"flow": {flows}}}.'
        )
    result = only_dims(result, ["flow"], "op_table")
    if not result["feasible"].all():
        raise InputError("op_table was given an interleave factor that cannot run. Give a small divisor of n.")
    table = result["op_count"].sel(flow=flows).transpose("op", "flow").to_pandas().rename_axis(columns=None)
    table = table[table.any(axis="columns")].copy()
    table["difference"] = table["snitch"] - table["scalar"]
    table.loc["total"] = table.sum()
    return table
