"""Where does a search by cycles beat xDSL's rule for the interleave factor?

xDSL takes the largest divisor of n below 8. The search tries every divisor up to 17, the most that the registers hold.
A factor below the FPU's latency of 4 stalls every step, so the large gains are where the rule finds no better one.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _study import Study

import tilecost as tc
from tilecost.plots import style

M, K, SHOWN_N = 8, 32, 34
study = Study(__doc__)

n = np.arange(1, study.size(128, 40) + 1)
gemms = tc.gemms(M, n, K, dtype="fp64")
rule = tc.evaluate(gemms, "snitch", model="snitch", backend="numpy")
best = tc.optimize(gemms, "snitch", model="snitch", objective="cycles", backend="numpy")
columns = {"rule": rule.interleave, "best": best.interleave, "speedup": rule.cycles / best.cycles}
table = pd.DataFrame({name: column.values for name, column in columns.items()}, index=pd.Index(n, name="n"))
wins, stalled = table.speedup > 1, rule.stall_cycles.values > 0

print(f"{M} × n × {K}, n from 1 to {n[-1]}: the search is faster for {wins.sum()} values of n.")
for case, rows in (("stalls", table[wins & stalled]), ("does not stall", table[wins & ~stalled])):
    print(f"Where the rule's factor {case} ({len(rows)}): {rows.speedup.min():.3f}× to {rows.speedup.max():.3f}×.")
print(f"{best.extrapolated.values[wins].sum()} of those wins are extrapolated: no RTL run had their factor.\n")
print(table[wins & stalled].round(2))

figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4), width_ratios=[2, 1])
left.vlines(n, 1, table.speedup, color=style.FAINT)
for number, (label, rows) in enumerate((("the rule's factor stalls", stalled), ("it does not", ~stalled))):
    left.plot(n[rows], table.speedup[rows], label=label, **style.series(number) | {"linestyle": "none"})
left.set(title=f"The best factor against xDSL's rule, {M} × n × {K}", xlabel="n", ylabel="speedup (extrapolated)")
left.legend()
factors = {"interleave": range(1, 18)}
one = tc.evaluate(tc.gemms(M, SHOWN_N, K, dtype="fp64"), "snitch", model="snitch", space=factors, backend="numpy")
tc.plots.interleaving(one, right)
study.save(figure, "snitch_interleave")
