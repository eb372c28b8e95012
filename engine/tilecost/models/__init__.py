"""Cost formulas, which import no xarray, files or plots, and the pieces from which a user builds a model."""

from typing import TYPE_CHECKING

import lazy_loader

from tilecost.models.arithmetic import ceil_div, first_failure, floor_div, largest, whole_bytes
from tilecost.models.base import Gemm, Machine, Model, Terms
from tilecost.models.declarations import Axis, Output, common_outputs

if TYPE_CHECKING:
    from tilecost.models.deepflow import DeepFlow
    from tilecost.models.gpu import Gpu
    from tilecost.models.loopnest import Loopnest
    from tilecost.models.snitch import Snitch

# Most programs use one model, so each loads on first use.
_MODELS = {"deepflow": ["DeepFlow"], "gpu": ["Gpu"], "loopnest": ["Loopnest"], "snitch": ["Snitch"]}
__getattr__ = lazy_loader.attach(__name__, submodules=_MODELS, submod_attrs=_MODELS)[0]

__all__ = [
    "Axis",
    "DeepFlow",
    "Gemm",
    "Gpu",
    "Loopnest",
    "Machine",
    "Model",
    "Output",
    "Snitch",
    "Terms",
    "ceil_div",
    "common_outputs",
    "first_failure",
    "floor_div",
    "largest",
    "whole_bytes",
]


def __dir__() -> list[str]:
    return __all__
