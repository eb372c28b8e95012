"""Where does a Triton GEMM's time go, tile by tile? Needs an NVIDIA GPU with a tensor copy engine.

Traces the `triton-tma` kernel on a cold L2 and writes each capture as NAME.npy and NAME.json, which
`studies/traced_gemm.py` draws beside the gpu model's terms. Then checks the device's packer against the host's.
"""

import json
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

import numpy as np
import torch
import triton
import triton.language as tl
from _cases import Shape
from _kernels import grouped_tile
from _launching import DEVICE, TOLERANCE, operands
from _timing import Stopwatch
from triton.tools.tensor_descriptor import TensorDescriptor

import tilecost as tc
from tilecost.trace.triton import clock, pack, record

EVENTS = ("tile", "prologue", "main loop", "epilogue", "wall clock", "countdown")
TILE, PROLOGUE, MAIN_LOOP, EPILOGUE, WALL_CLOCK, COUNTDOWN = map(tl.constexpr, range(len(EVENTS)))
BEGIN, END, INSTANT = map(tl.constexpr, (tc.trace.BEGIN, tc.trace.END, tc.trace.INSTANT))
MAX_EVENTS = tl.constexpr(12)
SLOT_WORDS = tl.constexpr(2 * (MAX_EVENTS.value + 2))

WIDE = {"block_m": 128, "block_n": 256, "block_k": 64, "num_stages": 4, "num_warps": 8, "group_m": 8}
SQUARE = WIDE | {"block_n": 128, "num_stages": 6}
CASES = [
    ((1024, 1024, 1024), SQUARE),
    ((1024, 2048, 8192), SQUARE),
    ((2048, 2048, 256), WIDE),
    ((2048, 2048, 2048), WIDE),
]


@triton.jit
def special_register(instruction: tl.constexpr):
    return tl.inline_asm_elementwise(instruction, "=r", [], dtype=tl.int32, is_pure=False, pack=1)


@triton.jit
def record_slice(slot, count, event: tl.constexpr, lane: tl.constexpr, began, ended, payload):
    count = record(slot, count, MAX_EVENTS, began, pack(event, BEGIN, lane, payload))
    return record(slot, count, MAX_EVENTS, ended, pack(event, END, lane, 0))


@triton.jit
def traced_gemm(
    A, W, C, buffer, M, N, K, group_m,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, TRACED: tl.constexpr,
):  # fmt: skip
    """`_kernels.tma_gemm` with its phases timed. Times wait in registers, so no record is written until the end."""
    if TRACED:
        nanoseconds_before = special_register("mov.u32 $0, %globaltimer_lo;")
        entered = clock()
        filled = entered
    row, column = grouped_tile(M, N, group_m, BLOCK_M, BLOCK_N)
    steps = tl.cdiv(K, BLOCK_K)
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(steps):
        sums = tl.dot(A.load([row, step * BLOCK_K]), W.load([column, step * BLOCK_K]).T, sums)
        if TRACED:
            # The compiler places the wait for the first operands itself, so the prologue runs through the first step.
            filled = tl.where(step == 0, clock(), filled)
    if TRACED:
        summed = clock()
    C.store([row, column], sums.to(C.dtype))
    if TRACED:
        stored = clock()
        nanoseconds_after = special_register("mov.u32 $0, %globaltimer_lo;")
        slot = buffer + tl.program_id(0) * SLOT_WORDS
        count = record(slot, 0, MAX_EVENTS, entered, pack(WALL_CLOCK, INSTANT, 0, nanoseconds_before))
        count = record_slice(slot, count, PROLOGUE, 1, entered, filled, 0)
        count = record_slice(slot, count, MAIN_LOOP, 1, filled, summed, steps)
        count = record_slice(slot, count, EPILOGUE, 1, summed, stored, 0)
        count = record_slice(slot, count, TILE, 0, entered, stored, special_register("mov.u32 $0, %smid;"))
        count = record(slot, count, MAX_EVENTS, stored, pack(WALL_CLOCK, INSTANT, 0, nanoseconds_after))
        record(slot, count, MAX_EVENTS, stored, pack(COUNTDOWN, INSTANT, 0, tl.program_id(0) - tl.num_programs(0)))


@triton.jit
def record_payloads(slot, payloads, number, EVENT: tl.constexpr, LANE: tl.constexpr):
    count = 0
    for at in range(number):
        count = record(slot, count, MAX_EVENTS, clock(), pack(EVENT, INSTANT, LANE, tl.load(payloads + at)))


def check_packer():
    """Negative payloads of several types, under the narrowest and the widest constants, into a slot that overflows."""
    offered = np.arange(-8, 8)
    for dtype in (np.int8, np.int32, np.int64, np.float16, np.float32):
        bits = offered.astype(np.float32).view(np.uint32) if np.dtype(dtype).kind == "f" else offered % 2**32
        for event, lane in ((0, 0), (2**24 - 1, 15)):
            slot = torch.full((SLOT_WORDS.value,), -1, dtype=torch.int64, device=DEVICE)
            record_payloads[(1,)](slot, torch.from_numpy(offered.astype(dtype)).to(DEVICE), len(offered), event, lane)
            expected = tc.trace.pack(event, tc.trace.INSTANT, lane, bits[: MAX_EVENTS.value])
            if slot[0] != MAX_EVENTS.value or slot[3::2].tolist() != [*expected, -1]:
                raise SystemExit(f"The packer is wrong for {dtype.__name__} payloads: {slot.tolist()}")
    print("The device's packer equals the host's on negative payloads, and a full slot keeps its first records.")


def launch(a, w, c, buffer, config, *, traced, compile_only=False):
    block_m, block_n, block_k = (config[f"block_{side}"] for side in "mnk")
    blocks = ([block_m, block_k], [block_n, block_k], [block_m, block_n])
    return traced_gemm.run(
        *map(TensorDescriptor.from_tensor, (a, w, c), blocks),
        *(buffer, *c.shape, a.shape[1], config["group_m"], block_m, block_n, block_k, traced),
        num_stages=config["num_stages"],
        num_warps=config["num_warps"],
        grid=(len(buffer),),
        warmup=compile_only,
    )


def measured_clock_hz(trace):
    """Cycles over nanoseconds, between the two readings of the wall clock in every CTA."""
    readings = trace.isel(event=trace["name"] == "wall clock")
    cycles, nanoseconds = (np.diff(readings[name].values.reshape(-1, 2)) % 2**32 for name in ("start", "payload"))
    return round(cycles.sum() / nanoseconds.sum() * 1e9, -6)


def capture(sides, config, stopwatch):
    """One case's buffer and side data, which also say what ran and how long it took with and without tracing."""
    m, n, k = sides
    a, w, c = operands(Shape("traced", "bf16", 1, m, n, k))
    ctas = triton.cdiv(m, config["block_m"]) * triton.cdiv(n, config["block_n"])
    buffer = torch.zeros((ctas, 1, SLOT_WORDS.value), dtype=torch.int64, device=DEVICE)
    untraced, traced = (partial(launch, a, w, c, buffer, config, traced=flag) for flag in (False, True))
    traced()
    exact = a.double() @ w.double().T
    if not torch.dist(c.double(), exact) / exact.norm() < TOLERANCE:
        raise SystemExit(f"The traced product is wrong for {sides}.")
    untraced()
    microseconds = stopwatch.medians([untraced, traced], rivals=False)
    side_data = {
        "max_events": MAX_EVENTS.value,
        "num_cta": ctas,
        "num_groups": 1,
        "id_to_name": dict(enumerate(EVENTS)),
        "group_id_to_name": {0: "block"},
        "lane_id_to_name": {0: "tile", 1: "phase"},
        "flows": [["prologue", "main loop"], ["main loop", "epilogue"]],
        "device": torch.cuda.get_device_name(),
        "triton": triton.__version__,
        "gemm": {"m": m, "n": n, "k": k, "dtype": "bf16"},
        "config": {"kernel": "triton-tma", **config},
        "microseconds": {"untraced": round(microseconds[0], 2), "traced": round(microseconds[1], 2)},
    }
    words = buffer.cpu().numpy()
    return words, side_data | {"clock_hz": measured_clock_hz(tc.read_trace(words, side_data))}


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the captures go")
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    stopwatch = Stopwatch()
    for sides, config in CASES:
        buffer, side_data = capture(sides, config, stopwatch)
        name = "gemm_{}x{}x{}".format(*sides)
        np.save(out / f"{name}.npy", buffer)
        (out / f"{name}.json").write_text(json.dumps(side_data, indent=1) + "\n")
        print(f"{name}: {side_data['microseconds']} µs at {side_data['clock_hz'] / 1e6:.0f} MHz")
    check_packer()


if __name__ == "__main__":
    main()
