"""What the host knows about a buffer: its capacity, its names and its declared flows."""

import json
import os
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import numpy as np
import xarray as xr

from tilecost.errors import InputError
from tilecost.files import read_text

_Size = Annotated[int, msgspec.Meta(ge=0)]


class SideData(msgspec.Struct, frozen=True, kw_only=True):
    """The keys that TileOPs writes, and `clock_hz`. Other keys are ignored."""

    max_events: Annotated[int, msgspec.Meta(ge=1)]
    num_cta: _Size | None = None
    num_groups: _Size | None = None
    id_to_name: dict[int, str] = {}
    group_id_to_name: dict[int, str] = {}
    lane_id_to_name: dict[int, str] = {}
    flows: tuple[tuple[str, str], ...] = ()
    clock_hz: Annotated[float, msgspec.Meta(gt=0)] = 1.5e9  # TileOPs' default

    def track_name(self, group: int, lane: int) -> str:
        return (
            f"{self.group_id_to_name.get(group, f'group {group}')} / {self.lane_id_to_name.get(lane, f'lane {lane}')}"
        )


def read_side_data(source: Mapping[str, Any] | str | os.PathLike[str]) -> SideData:
    """Checked side data, from a mapping or a JSON file."""
    is_path = isinstance(source, str | os.PathLike)
    try:
        text = read_text(source) if isinstance(source, str | os.PathLike) else _known_keys_as_json(source)
        return msgspec.json.decode(text, type=SideData)
    except (msgspec.DecodeError, TypeError, RecursionError) as error:
        raise InputError(
            f"{source if is_path else 'side_data'}: {error}. Give a mapping or a JSON object such as "
            '{"max_events": 768, "id_to_name": {"0": "load"}, "flows": [["load", "mma"]]}.'
        ) from None


def side_data_of(trace: xr.Dataset) -> SideData:
    """The side data that `read_trace` left on its result."""
    if not isinstance(trace, xr.Dataset) or "side_data" not in trace.attrs or "event" not in trace.dims:
        raise InputError("This is not a trace. Give the Dataset from read_trace, with its dimension 'event'.")
    return msgspec.json.decode(trace.attrs["side_data"], type=SideData)


def _known_keys_as_json(source: Mapping[str, Any]) -> str:
    return json.dumps(_plain({key: source[key] for key in SideData.__struct_fields__ if key in source}))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
