"""A result's best configs as Triton configs and TileLang parameters. Neither needs to be installed."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import xarray as xr

from tilecost.analysis.inputs import as_selected
from tilecost.errors import InputError, unknown_name
from tilecost.export.ranking import Ranking, rank_configs
from tilecost.export.tilelang_stages import with_stages_that_fit
from tilecost.kernel_config import KernelConfig
from tilecost.models.gpu.model import gpu_section
from tilecost.results.declarations import hardware_of

CONFIGS_FORMAT = 1

Names = Mapping[str, str | None]
Entry = dict[str, Any]

_TRITON_NAMES = {
    "block_m": "BLOCK_SIZE_M",
    "block_n": "BLOCK_SIZE_N",
    "block_k": "BLOCK_SIZE_K",
    "group_m": "GROUP_SIZE_M",
    "split_k": "SPLIT_K",
}
_TILELANG_NAMES = {
    "block_m": "block_M",
    "block_n": "block_N",
    "block_k": "block_K",
    "num_stages": "num_stages",
    "threads": "threads",
    "group_m": "panel_size",
    "raster": "panel_order",
    "split_k": "split_k",
}
_OPTIONAL = ("group_m", "raster", "split_k")
_GEMM_COLUMNS = ("label", "m", "n", "k", "batch", "dtype_a", "dtype_b", "dtype_c")
_LEAST_ELEMENTS_PER_THREAD = 4  # T.gemm gives each warp at least one matrix instruction's tile


def triton_configs(result: xr.Dataset, *, top: int | None = None, names: Names | None = None) -> list[Entry]:
    """List a result's best configs for `triton.autotune`.

    Parameters
    ----------
    result : xarray.Dataset
        An optimum, a landscape or a kernel set of the model `gpu`, for one kernel on one machine.
    top : int, optional
        The most configs to take for each GEMM. By default, all that can run.
    names : mapping, optional
        Your kernel's names for our parameters, as in `{"block_m": "BM"}`. None leaves out `group_m` or
        `split_k`, which is written only if some config splits k.

    Returns
    -------
    list of dict
        The configs that can run, best first and without repeats, each for `triton.Config(**entry)`.

    Examples
    --------
    >>> import tilecost as tc
    >>> space = {"kernel": "triton-pointer", "block_m": 128, "block_n": [128, 256], "block_k": 256}
    >>> space |= {"num_stages": [1, 8], "num_warps": 8}  # eight such stages do not fit
    >>> best = tc.optimize(tc.gemms(4096, 128, 4096), "a100-80gb", model="gpu", space=space)
    >>> (entry,) = tc.export.triton_configs(best, names={"block_m": "BM", "group_m": None})
    >>> entry
    {'kwargs': {'BM': 128, 'BLOCK_SIZE_N': 128, 'BLOCK_SIZE_K': 256}, 'num_warps': 8, 'num_stages': 1}
    """
    return _export(result, "triton", top, names).configs


def tilelang_configs(result: xr.Dataset, *, top: int | None = None, names: Names | None = None) -> list[Entry]:
    """List a result's best configs as the keyword arguments of a TileLang kernel.

    Parameters
    ----------
    result : xarray.Dataset
        An optimum, a landscape or a kernel set of the model `gpu`, for one kernel on one machine.
    top : int, optional
        The most configs to take for each GEMM. By default, all that can run.
    names : mapping, optional
        Your kernel's names for our parameters, as in `{"block_m": "BM"}`. None leaves out `group_m`, `raster` or
        `split_k`, which is written only if some config splits k.

    Returns
    -------
    list of dict
        The configs that can run, best first and without repeats. A `panel_size` of 0 means no swizzle.

    Examples
    --------
    >>> import tilecost as tc
    >>> space = {"kernel": "triton-pointer", "block_m": 128, "block_n": [128, 256], "block_k": 256}
    >>> space |= {"num_stages": [1, 8], "num_warps": 8}  # eight such stages do not fit
    >>> best = tc.optimize(tc.gemms(4096, 128, 4096), "a100-80gb", model="gpu", space=space)
    >>> tc.export.tilelang_configs(best, names={"raster": None})
    [{'block_M': 128, 'block_N': 128, 'block_K': 256, 'num_stages': 1, 'threads': 256, 'panel_size': 8}]
    """
    return _export(result, "tilelang", top, names).configs


def configs_text(
    result: xr.Dataset,
    *,
    target: str = "triton",
    language: str = "python",
    top: int | None = None,
    names: Names | None = None,
) -> str:
    """Write a result's best configs as a Python module or a JSON document.

    Parameters
    ----------
    result : xarray.Dataset
        An optimum, a landscape or a kernel set of the model `gpu`, for one kernel on one machine.
    target : {"triton", "tilelang"}, default "triton"
        The compiler that the configs are for.
    language : {"python", "json"}, default "python"
        The form of the text.
    top : int, optional
        The most configs to take for each GEMM. By default, all that can run.
    names : mapping, optional
        Your kernel's names for our parameters, as in `{"block_m": "BM"}`. None leaves out `group_m`, `raster` or
        `split_k`, which is written only if some config splits k.

    Returns
    -------
    str
        The text. `CONFIGS` lists the configs, and `GEMMS` gives each GEMM's, best first, as positions in that list.
        JSON has the same two names in lower case.

    Examples
    --------
    >>> import tilecost as tc
    >>> space = {"kernel": "triton-pointer", "block_m": 128, "block_n": [128, 256], "block_k": 256}
    >>> space |= {"num_stages": [1, 8], "num_warps": 8}  # eight such stages do not fit
    >>> best = tc.optimize(tc.gemms(4096, 128, 4096), "a100-80gb", model="gpu", space=space)
    >>> import json
    >>> json.loads(tc.export.configs_text(best, language="json"))["gemms"][0]["configs"]
    [0]
    """
    if language not in ("python", "json"):
        raise unknown_name("language", language, ("python", "json"))
    configs, gemms = _export(result, target, top, names)
    hardware = as_selected(result).attrs.get("hardware")
    if language == "json":
        header = {"format": CONFIGS_FORMAT, "target": target, "hardware": hardware}
        return json.dumps({**header, "configs": configs, "gemms": gemms}, indent=2) + "\n"
    # Users' text appears only inside literals made by repr, never in a comment.
    lines = [
        '"""Kernel configs chosen by tilecost."""\n',
        *(["import triton\n"] if target == "triton" else []),
        f"HARDWARE = {hardware!r}\n",
        "CONFIGS = [",
        *(f"    {_triton_call(**config) if target == 'triton' else config}," for config in configs),
        "]\n",
        "# Each GEMM's configs, best first, as positions in CONFIGS.",
        "GEMMS = [",
        *(f"    {gemm!r}," for gemm in gemms),
        "]\n",
    ]
    return "\n".join(lines)


class _Export(NamedTuple):
    configs: list[Entry]
    gemms: list[Entry]


def _export(result: xr.Dataset, target: str, top: int | None, names: Names | None) -> _Export:
    if target not in _TARGETS:
        raise unknown_name("target", target, _TARGETS)
    ranking = rank_configs(result, top)
    if target == "tilelang":
        ranking = with_stages_that_fit(ranking)
    entries = _TARGETS[target](ranking, names or {})
    distinct = {repr(entry): entry for entry in entries}  # leaving a parameter out can make two configs the same
    position = {key: at for at, key in enumerate(distinct)}
    moved = [position[repr(entry)] for entry in entries]
    table = {name: ranking.result[name].values.tolist() for name in _GEMM_COLUMNS if name in ranking.result.coords}
    gemms = [
        {**dict(zip(table, row, strict=True)), "configs": list(dict.fromkeys(moved[at] for at in own))}
        for own, *row in zip(ranking.by_gemm, *table.values(), strict=True)
    ]
    return _Export(list(distinct.values()), gemms)


def _for_triton(ranking: Ranking, names: Names) -> list[Entry]:
    spelling = _spelling(_TRITON_NAMES, names, ranking.choices)
    entries = []
    for choice in ranking.choices:
        _check_for_triton(choice)
        values = choice._asdict() | {"group_m": 1 if choice.raster == "plain" else choice.group_m}
        kwargs = {theirs: values[ours] for ours, theirs in spelling.items()}
        entries.append({"kwargs": kwargs, "num_warps": choice.num_warps, "num_stages": choice.num_stages})
    return entries


def _for_tilelang(ranking: Ranking, names: Names) -> list[Entry]:
    spelling = _spelling(_TILELANG_NAMES, names, ranking.choices)
    has_spec = "hardware_spec" in ranking.result.attrs
    warp = gpu_section(hardware_of(ranking.result)).threads_per_warp if has_spec else 32
    entries = []
    for choice in ranking.choices:
        busy_warps = max(choice.block_m * choice.block_n // (_LEAST_ELEMENTS_PER_THREAD * warp), 1)
        values = choice._asdict() | {
            "threads": warp * min(choice.num_warps, busy_warps),
            "group_m": 0 if choice.raster == "plain" else choice.group_m,
            "raster": "column" if choice.raster == "tilelang-column" else "row",
        }
        entries.append({theirs: values[ours] for ours, theirs in spelling.items()})
    return entries


_TARGETS: dict[str, Callable[[Ranking, Names], list[Entry]]] = {"triton": _for_triton, "tilelang": _for_tilelang}


def _spelling(defaults: Mapping[str, str], names: Names, choices: list[KernelConfig]) -> dict[str, str]:
    """The kernel's name for each parameter that is written."""
    if not isinstance(names, Mapping):
        raise InputError(f"names is {names!r:.60}. Give a dict, such as {{'block_m': 'BM'}}.")
    for ours, theirs in names.items():
        if ours not in defaults:
            raise unknown_name("parameter", ours, defaults, place="names")
        if not (isinstance(theirs, str) and theirs.isidentifier()) and not (theirs is None and ours in _OPTIONAL):
            raise InputError(f"names gives {theirs!r:.60} for {ours}. Give the name of your kernel's parameter.")
    splits = any(choice.split_k > 1 for choice in choices)
    spelling = {**defaults, **({} if splits else {"split_k": None}), **names}
    if splits and spelling["split_k"] is None:
        raise InputError("names leaves split_k out, but some configs split k. Search again with split_k pinned to 1.")
    written = {ours: theirs for ours, theirs in spelling.items() if theirs is not None}
    if len(set(written.values())) < len(written):
        raise InputError(f"names gives two parameters the same name: {written}. Give each its own.")
    return written


def _check_for_triton(choice: KernelConfig) -> None:
    if choice.raster.startswith("tilelang"):
        raise InputError(f"raster is {choice.raster}, which Triton's group size cannot express. Use triton or plain.")
    for name in ("block_m", "block_n", "block_k", "num_warps"):
        if (value := getattr(choice, name)).bit_count() != 1:
            raise InputError(f"{name} is {value}, but Triton needs a power of two. Search with a Triton kernel.")


def _triton_call(kwargs: Entry, num_warps: int, num_stages: int) -> str:
    return f"triton.Config({kwargs!r}, num_warps={num_warps}, num_stages={num_stages})"
