"""The options that say what to search, and for what."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tilecost.cli.options import HardwareOption, SetOption, parse_assignments, parse_changes

if TYPE_CHECKING:
    from xarray import Dataset

    from tilecost.machine.spec import Hardware

SpaceOption = Annotated[
    list[str] | None,
    typer.Option(metavar="AXIS=V,...", help="Values to try for an axis, as in l1_m=64,128. One value pins it."),
]


@dataclass(frozen=True)
class Search:
    """The machine, the model and the objective."""

    hardware: HardwareOption
    changes: SetOption = None
    model: Annotated[str, typer.Option(metavar="NAME", help="loopnest, gpu, deepflow or snitch.")] = "loopnest"
    objective: Annotated[str, typer.Option(metavar="OUTPUT", help="time, energy, edp, dram_bytes...")] = "time"
    maximize: Annotated[bool, typer.Option("--maximize", help="Seek the largest objective, not the least.")] = False
    space: SpaceOption = None
    backend: Annotated[str, typer.Option(metavar="NAME", help="jax or numpy.")] = "jax"
    no_progress: Annotated[bool, typer.Option("--no-progress", help="Show no progress bar.")] = False

    def machine(self) -> "Hardware":
        """The spec, with any changes."""
        from tilecost.machine.loading import load_hardware

        return load_hardware(self.hardware, parse_changes(self.changes))

    def best(self, gemms: "Dataset", machine: "Hardware", **options: Any) -> "Dataset":
        """The optimum of each GEMM. `options` go to `optimize`."""
        from tilecost.sweep.api import optimize

        return optimize(
            gemms,
            machine,
            model=self.model,
            objective=self.objective,
            maximize=self.maximize,
            space=parse_space(self.space),
            backend=self.backend,
            progress=False if self.no_progress else None,
            **options,
        )


def parse_space(texts: Iterable[str] | None) -> dict[str, Any]:
    """The `space` of `optimize` for the values of --space."""
    return parse_assignments("--space", texts, "dataflow=ws,os")
