"""The known families of transformer, and a config read in its family's terms."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import msgspec

from tilecost.errors import InputError

_TEXT_SECTIONS = ("text_config", "llm_config", "language_config")
_SPELLINGS = {
    "hidden_size": ("n_embd", "n_embed"),
    "num_hidden_layers": ("n_layer", "n_layers"),
    "num_attention_heads": ("n_head", "n_heads"),
    "num_experts": ("num_local_experts", "n_routed_experts"),
    "num_experts_per_tok": ("experts_per_token",),
    "sliding_window_pattern": ("_sliding_window_pattern",),
    "torch_dtype": ("dtype",),
}


class Family(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How one `model_type` differs from Llama."""

    aliases: tuple[str, ...] = ()
    gated: bool = True
    implied_width: bool = False  # the MLP is four times the hidden size unless stated
    multi_query: bool = False  # one key-value head unless the config says otherwise
    latent_attention: bool = False
    experts: Literal["mixtral", "qwen", "deepseek", "llama4"] | None = None
    windows: Literal["all", "switched", "pattern", "qwen", "qwen2_moe", "llama4"] | None = None
    spellings: dict[str, str] = {}
    defaults: dict[str, int] = {}
    # A nested config is saved without the values that equal the library's defaults, even its main sizes.
    nested_defaults: dict[str, int] = {}


@cache
def families() -> dict[str, Family]:
    listed = msgspec.toml.decode((files(__package__) / "families.toml").read_bytes(), type=dict[str, Family])
    return {name: family for first, family in listed.items() for name in (first, *family.aliases)}


@dataclass(frozen=True)
class Config:
    """The language model's settings, under Llama's names and with the library's defaults."""

    source: str
    model_type: str
    family: Family
    values: Mapping[str, Any]

    def _spellings(self, key: str) -> list[str]:
        return [self.family.spellings.get(key, key), *_SPELLINGS.get(key, ())]

    def get(self, key: str) -> Any:
        """The value as written, which may be null, or else the family's default."""
        written = [self.values[name] for name in self._spellings(key) if name in self.values]
        return written[0] if written else self.family.defaults.get(key)

    def size(self, key: str, otherwise: int | None = None, *, minimum: int = 1) -> int:
        """A whole number. Without `otherwise`, the config must have it."""
        value, spellings = self.get(key), self._spellings(key)
        name = next((name for name in spellings if name in self.values), " or ".join(spellings))
        if value is None and otherwise is not None:
            return otherwise
        if value is None:
            raise InputError(f"{self.source}: {name} is missing, and model type {self.model_type} needs it. Add it.")
        if not re.fullmatch(r"\d{1,9}(\.0*)?", str(value).strip()) or float(value) < minimum:
            raise InputError(
                f"{self.source}: {name} is {value!r:.60}. Give a whole number of at least {minimum}, below 1e9."
            )
        return int(float(value))

    def flag(self, key: str, otherwise: bool = False) -> bool:
        value = self.get(key)
        if value not in (True, False, None):
            raise InputError(f"{self.source}: {key} is {value!r:.60}. Give true or false.")
        return otherwise if value is None else bool(value)

    def entries(self, key: str, kind: type, *, length: int | None = None) -> list[Any] | None:
        """A list of `kind`, cut to `length` if given, or None where the config has none."""
        value = self.get(key)
        if value is None:
            return None
        if not isinstance(value, list) or not all(isinstance(entry, kind) for entry in value):
            raise InputError(f"{self.source}: {key} is {value!r:.60}. Give a list of {kind.__name__}.")
        if length and 0 < len(value) < length:
            raise InputError(f"{self.source}: {key} has {len(value)} entries for {length} layers. Give one for each.")
        return value[:length]


def is_config(values: object) -> bool:
    return isinstance(values, Mapping) and not {"model_type", "architectures", "hidden_size"}.isdisjoint(values)


def text_config(source: str, values: Mapping[str, Any]) -> Config:
    """The config of the language model, which a multimodal config nests."""
    nested = next((values[key] for key in _TEXT_SECTIONS if isinstance(values.get(key), Mapping)), None)
    named_by = nested if nested and (nested.get("model_type") or nested.get("architectures")) else values
    model_type = _model_type(source, named_by)
    family = families()[model_type]
    if nested is not None:
        storage = {key: values[key] for key in ("torch_dtype", "dtype", "quantization_config") if key in values}
        values = {**family.nested_defaults, **storage, **nested}
    return Config(source, model_type, family, values)


def _model_type(source: str, values: Mapping[str, Any]) -> str:
    classes = values.get("architectures") or []
    class_name = str(classes[0] if isinstance(classes, list) else classes) if classes else ""
    model_type = str(values.get("model_type") or "").strip()
    if not model_type and not class_name:
        raise InputError(f"{source}: it has no model_type, so its architecture is unknown. Add one, such as 'llama'.")
    stem = model_type or re.sub(r"(For[A-Z]|LMHead|Model$).*", "", class_name)
    for name in families():
        if name.replace("_", "") == stem.lower().replace("_", ""):
            return name
    found = " ".join(filter(None, (model_type and repr(model_type), class_name and f"({class_name})")))
    raise InputError(
        f"{source}: unknown architecture {found:.120}. List its GEMMs in a shape file instead. "
        f"Known model types: {', '.join(sorted(families()))}."
    )
