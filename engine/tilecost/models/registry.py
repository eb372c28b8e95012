"""The shipped models, by name."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from pkgutil import resolve_name

from tilecost.errors import InputError, unknown_name
from tilecost.machine.spec import Hardware
from tilecost.models.base import Array, Model
from tilecost.models.floors import Floors

DEFAULT_MODEL = "loopnest"
_CLASSES = {"loopnest": "Loopnest", "deepflow": "DeepFlow", "gpu": "Gpu", "snitch": "Snitch"}
_FLOORS = {"loopnest": "loopnest.floors:loopnest_floors", "deepflow": "deepflow_floors:deepflow_floors"}


@lru_cache
def shipped_class(name: str) -> type[Model] | None:
    return resolve_name(f"tilecost.models:{_CLASSES[name]}") if name in _CLASSES else None


def is_shipped(model: Model) -> bool:
    """Then its formulas are pure and can be recorded. A subclass may do anything."""
    return type(model) is shipped_class(model.name)


def best_predictor(hardware: Hardware) -> str:
    """The name of the model whose times for a library's GEMMs are nearest to this machine's."""
    return DEFAULT_MODEL if hardware.gpu is None else "gpu"


def floors_of(
    model: Model, hardware: Hardware, choice: Mapping[str, Array], objective: str, maximize: bool
) -> Floors | None:
    """What a search may assume of sets of candidates. A subclass has no floors, since it may change the costs."""
    if not is_shipped(model) or model.name not in _FLOORS:
        return None
    floors: Callable[..., Floors | None] = resolve_name(f"tilecost.models.{_FLOORS[model.name]}")
    return floors(model, hardware, choice, objective, maximize)


def find_model(model: str | Model) -> Model:
    """The model of that name with its default options, or the instance as given."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str):
        raise InputError(f"model is {model!r:.60}. Give a name, or an instance of a subclass of tilecost.Model.")
    if not (kind := shipped_class(model.strip().lower())):
        raise unknown_name("model", model, _CLASSES)
    return kind()
