"""A Snitch core stepped one instruction at a time."""


def cycles_and_stalls(m, n, k, factor, core):
    """Issue in order. A multiply-add holds its accumulator for the FPU's latency, and the next use waits for it."""
    now = core.call_cycles + core.row_loop_cycles * (m > 1) + core.column_loop_cycles * (n > factor)
    stalls = 0
    for _group in range(m * n // factor):
        now += factor  # clearing the accumulators
        ready = [now] * factor
        for _step in range(k):
            for accumulator in range(factor):
                while now < ready[accumulator]:
                    now, stalls = now + 1, stalls + 1
                ready[accumulator] = now + core.fpu_latency_cycles
                now += 1
        for accumulator in range(factor):  # writing them out
            while now < ready[accumulator]:
                now, stalls = now + 1, stalls + 1
            now += 1
        now += core.group_cycles
    return now, stalls
