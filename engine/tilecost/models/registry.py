"""The shipped models, by name."""

from collections.abc import Callable, Mapping

from tilecost.errors import InputError, unknown_name
from tilecost.machine.spec import Hardware
from tilecost.models import DeepFlow, Gpu, Loopnest, Model, Snitch
from tilecost.models.base import Array
from tilecost.models.deepflow_floors import deepflow_floors
from tilecost.models.floors import Floors
from tilecost.models.loopnest.floors import loopnest_floors

MODELS = {model.name: model for model in (Loopnest, DeepFlow, Gpu, Snitch)}
DEFAULT_MODEL = Loopnest.name
# By exact type: a subclass may change the costs, and floors that no longer held would lose its optimum.
_FLOORS: dict[type[Model], Callable[..., Floors | None]] = {Loopnest: loopnest_floors, DeepFlow: deepflow_floors}


def best_predictor(hardware: Hardware) -> str:
    """The name of the model whose times for a library's GEMMs are nearest to this machine's."""
    return DEFAULT_MODEL if hardware.gpu is None else Gpu.name


def is_shipped(model: Model) -> bool:
    """Then its formulas are pure and can be recorded. A subclass may do anything."""
    return type(model) in MODELS.values()


def floors_of(
    model: Model, hardware: Hardware, choice: Mapping[str, Array], objective: str, maximize: bool
) -> Floors | None:
    """What a search may assume of sets of this model's candidates, if anything."""
    floors = _FLOORS.get(type(model))
    return floors(model, hardware, choice, objective, maximize) if floors else None


def find_model(model: str | Model) -> Model:
    """The model of that name with its default options, or the instance as given."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str):
        raise InputError(f"model is {model!r:.60}. Give a name, or an instance of a subclass of tilecost.Model.")
    name = model.strip().lower()
    if name not in MODELS:
        raise unknown_name("model", model, MODELS)
    return MODELS[name]()
