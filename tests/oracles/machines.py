"""Small made-up machines."""

import msgspec

import tilecost as tc
from tilecost.dtypes import BITS


def toy(*, levels=("l1",), per_core=(), capacity=2**40, cores=1, rows=2, columns=3, rate=1, buffers=1, **array):
    """`per_core` names the levels that each core has its own copy of; `rate` is multiply-adds per cell and cycle."""
    capacities = capacity if isinstance(capacity, tuple) else (capacity,) * len(levels)
    on_chip = {
        name: {
            "capacity_bytes": room,
            "bandwidth_bytes_per_second": 6e9 * number,
            "joules_per_byte": 1e-12 / number,
            "per_core": name in per_core,
            "buffers": buffers,
        }
        for number, (name, room) in enumerate(zip(levels, capacities, strict=True), start=1)
    }
    spec = {
        "format": 1,
        "name": "toy",
        "cores": cores,
        "clock_hz": 1e9,
        "launch_seconds": 1e-8,
        "array": {
            "rows": rows,
            "columns": columns,
            "macs_per_cycle": dict.fromkeys(BITS, rows * columns * rate),
            "joules_per_mac": dict.fromkeys(BITS, 1e-12),
            **array,
        },
        "levels": {"dram": {"bandwidth_bytes_per_second": 3e9, "joules_per_byte": 2e-11}, **on_chip},
    }
    return tc.load_hardware(msgspec.convert(spec, tc.Hardware))
