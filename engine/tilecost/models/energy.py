"""Energy, for any model that counts its multiply-adds and each level's bytes."""

from functools import partial

from tilecost.machine.spec import Hardware
from tilecost.models.base import Array, Machine, Output, Terms


def energy_outputs(hardware: Hardware) -> dict[str, Output]:
    """What `add_energy` adds. Each is NaN unless the spec gives the figures that it needs."""
    fields = {"compute": "array.joules_per_mac"} | {name: f"{name}.joules_per_byte" for name in hardware.levels}
    return {
        "energy": Output("joules", "energy", needs=tuple(fields.values())),
        "edp": Output("joule seconds", "energy-delay product", needs=tuple(fields.values())),
        **{f"{name}_energy": Output("joules", f"{name} energy", needs=(field,)) for name, field in fields.items()},
    }


def add_energy(terms: Terms, machine: Machine) -> None:
    """Add the energies to `terms`, which has `macs`, `time` and `<level>_bytes`."""

    def of_level(level: str) -> Array:
        return terms[f"{level}_bytes"] * machine[f"{level}.joules_per_byte"]

    for level in machine.levels:
        terms[f"{level}_energy"] = partial(of_level, level)
    terms["compute_energy"] = lambda: terms["macs"] * machine["array.joules_per_mac"]
    terms["energy"] = lambda: sum(terms[f"{resource}_energy"] for resource in ("compute", *machine.levels))
    terms["edp"] = lambda: terms["energy"] * terms["time"]
