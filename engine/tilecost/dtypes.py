"""Element types: their widths, their spellings and the defaults that follow from them."""

import re

from tilecost.errors import unknown_name

BITS = {
    "fp64": 64,
    "fp32": 32,
    "tf32": 32,
    "bf16": 16,
    "fp16": 16,
    "fp8": 8,
    "fp6": 6,
    "fp4": 4,
    "int64": 64,
    "int32": 32,
    "int24": 24,
    "int16": 16,
    "int8": 8,
    "int4": 4,
}

# Encodings of one width, and signedness, cost the same, so they share a name.
_SPELLINGS = {
    "fp64": r"(fp?|float)64|double",
    "fp32": r"(fp?|float)32|float|single",
    "tf32": r"(tf|xf|tfloat|tensorfloat)32",
    "bf16": r"bf(loat)?16",
    "fp16": r"(fp?|float)16|half|16bit",
    "fp8": r"(mx)?(fp?|bf|b?float)8(e4(m3|nv)?|e5(m2)?|e3m4)?(b\d+)?(fn)?(uz)?(block)?|f?(e4m3|e5m2)(fn)?(uz)?",
    "fp6": r"(mx)?(fp?|bf|float)6(e2m3|e3m2)?(fn)?|f?(e2m3|e3m2)",
    "fp4": r"(mx|nv)?(fp?|float)4(e2m1)?(fn)?(x2)?|f?e2m1",
    **{name: rf"(q?u?int|[isu]){name[3:]}" for name in BITS if name.startswith("int")},
}


def dtype_named(spelling: object) -> str | None:
    """The name in `BITS` for a type as NumPy, JAX, PyTorch, Triton, CUTLASS, cuBLAS or rocBLAS spells it, or None."""
    if (written := _written(spelling)) in BITS:
        return written
    width_last = re.sub(r"^(?:cuda_|hip_)?r_(\d+)(bf|f|i|u)", r"\2\1", written)  # cuBLAS has R_16BF
    bare = re.sub(r"^.*(\.|::)|_[rt]$|[-_ ]", "", width_last)
    return next((name for name, pattern in _SPELLINGS.items() if re.fullmatch(pattern, bare)), None)


def canonical_dtype(spelling: object, *, place: str = "dtype") -> str:
    """As `dtype_named`, but an unknown type is an `InputError`."""
    if name := dtype_named(spelling):
        return name
    raise unknown_name("dtype", _written(spelling), BITS, place=place)


def _written(spelling: object) -> str:
    return str(getattr(spelling, "__name__", spelling)).strip().lower()


def compute_dtype(dtype_a: str, dtype_b: str) -> str:
    """The type whose rate a product runs at: the wider input, or A's at equal width."""
    return dtype_b if BITS[dtype_b] > BITS[dtype_a] else dtype_a


def operation_unit(*dtypes: str) -> str:
    """What arithmetic in these types is counted in. With any integers, it is not all floating-point."""
    return "OP" if any(dtype.startswith("int") for dtype in dtypes) else "FLOP"


def default_output_dtype(dtype: str) -> str:
    """C's type for inputs of `dtype`: the same, except that narrow floats give bf16."""
    return "bf16" if dtype.startswith("fp") and BITS[dtype] <= 8 else dtype


def default_accumulator_dtype(dtype: str) -> str:
    """The partial sums' type for inputs of `dtype`: 32 bits of its kind, or 64 for 64-bit inputs."""
    kind = "int" if dtype.startswith("int") else "fp"
    return f"{kind}{max(BITS[dtype], 32)}"
