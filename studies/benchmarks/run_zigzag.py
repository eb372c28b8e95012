"""ZigZag's least DRAM traffic with one buffer. Only DRAM costs energy, so least energy is least traffic."""

import json
import logging
from logging.handlers import BufferingHandler
from pathlib import Path
from tempfile import TemporaryDirectory

from _runner import serve

BITS = 8
TRANSFERS = ["I1, fh", "I1, tl", "I2, fh", "I2, tl", "O, fh", "O, tl", "O, fl", "O, th"]


def memory(size_bytes, energy, port_bits):
    port = {"name": "rw_port_1", "type": "read_write", "bandwidth_min": BITS, "bandwidth_max": port_bits}
    return {
        "size": size_bytes * BITS,
        "r_cost": energy,
        "w_cost": energy,
        "area": 0,
        "latency": 1,
        "operands": ["I1", "I2", "O"],
        "ports": [port | {"allocation": TRANSFERS}],
        "served_dimensions": ["D1", "D2"],
    }


def machine(buffer_bytes, array_side):
    """An access to DRAM moves one byte for one unit of energy. The buffer's port is wide enough for the array."""
    return {
        "name": "one_buffer",
        "memories": {
            "buffer": memory(buffer_bytes, energy=0, port_bits=array_side**2 * BITS),
            "dram": memory(2**40, energy=1, port_bits=BITS),
        },
        "operational_array": {"unit_energy": 0, "unit_area": 0, "dimensions": ["D1", "D2"], "sizes": [array_side] * 2},
    }


def mapping(array_side):
    unrolled = {"D1": [f"M, {array_side}"], "D2": [f"N, {array_side}"]}
    return [{"name": "default", "spatial_mapping": unrolled, "memory_operand_links": {"O": "O", "I": "I1", "W": "I2"}}]


def layer(number, shape):
    return {
        "id": number,
        "operator_type": "Gemm",
        "equation": "O[m][n]+=I[m][k]*W[k][n]",
        "loop_dims": ["M", "N", "K"],
        "loop_sizes": shape,
        "operand_precision": dict.fromkeys(("I", "W", "O", "O_final"), BITS),
        "operand_source": {"I": number, "W": number},
    }


def solve(shapes, buffer_bytes, array_side=1, **options):
    """All GEMMs go in one call, as layers, so that its parsing and drawing are paid for once."""
    from zigzag.api import get_hardware_performance_zigzag

    log, search_log = BufferingHandler(capacity=10**6), logging.getLogger("zigzag.opt.loma.engine")
    search_log.handlers, search_log.propagate = [log], False
    search_log.setLevel(logging.DEBUG)  # only there does it say how many loop orders it costs
    with TemporaryDirectory() as folder:
        machine_path, mapping_path = Path(folder, "machine.yaml"), Path(folder, "mapping.yaml")
        machine_path.write_text(json.dumps(machine(buffer_bytes, array_side)))
        mapping_path.write_text(json.dumps(mapping(array_side)))
        *_, [(_, layers)] = get_hardware_performance_zigzag(
            [layer(number, shape) for number, shape in enumerate(shapes)],
            str(machine_path),
            str(mapping_path),
            opt="energy",
            dump_folder=folder,
            loma_show_progress_bar=False,
            **options,
        )
    costs = sorted((cost for cost, _ in layers), key=lambda cost: cost.layer.id)
    return {
        "dram_bytes": [cost.energy_total for cost in costs],
        "evaluated": [int(line.args[0].replace(",", "")) for line in log.buffer if line.msg.startswith("Launching")],
    }


if __name__ == "__main__":
    serve(solve)
