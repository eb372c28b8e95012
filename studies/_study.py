"""What every study shares: `--small`, `--out DIR`, the plot style and saving."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path
from typing import TypeVar

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import tilecost as tc

ROOT = Path(__file__).resolve().parents[1]

_Size = TypeVar("_Size")


class Study:
    """Parses the command line. Each keyword adds a path option: `Study(__doc__, data=DEFAULT)` gives `--data`."""

    def __init__(self, question: str | None, **paths: Path) -> None:
        parser = ArgumentParser(description=question, formatter_class=RawDescriptionHelpFormatter)
        parser.add_argument("--small", action="store_true", help="run at a quick size")
        parser.add_argument("--out", type=Path, default=ROOT / "plots", metavar="DIR", help="where figures go")
        for name, default in paths.items():
            parser.add_argument(f"--{name}", type=Path, default=default, metavar="PATH")
        self.args = parser.parse_args()
        self.small: bool = self.args.small
        self.out: Path = self.args.out
        plt.switch_backend("agg")
        plt.style.use(tc.plots.STYLE)
        print(f"\n{(question or '').strip().splitlines()[0]}\n")

    def size(self, full: _Size, small: _Size) -> _Size:
        """`full`, or `small` under `--small`."""
        return small if self.small else full

    def save(self, drawing: Figure | Axes, name: str) -> None:
        """Write the figure, or the figure that holds the axes, to `<out>/<name>.png`, and close it."""
        figure = drawing if isinstance(drawing, Figure) else drawing.figure
        self.out.mkdir(parents=True, exist_ok=True)
        path = self.out / f"{name}.png"
        figure.savefig(path, dpi=self.size(120, 40), metadata={"Software": None})
        plt.close(figure)
        print(f"Wrote {path}")
