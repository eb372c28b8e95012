"""Needs the real TileLang, which brings PyTorch: `pip install tilelang`. It runs on a CPU."""

import numpy as np
import pytest

import tilecost as tc

tilelang = pytest.importorskip("tilelang", reason="TileLang is a heavy optional install: pip install tilelang")

WIDEST = (2**24 - 1, 15, 15)


def evaluated(constants, payloads, payload_of=lambda value: value):
    """Compile the expression into a C kernel, and run that on every payload."""
    import tilelang.language as T
    import torch

    from tilecost.trace.tilelang import pack

    count, dtype = len(payloads), payloads.dtype.name

    @T.prim_func
    def kernel(given: T.Tensor((count,), dtype), words: T.Tensor((count,), "int64")):
        with T.Kernel(1):
            for at in T.serial(count):
                words[at] = pack(*constants, payload_of(given[at]))

    words = torch.zeros(count, dtype=torch.int64)
    tilelang.compile(kernel, target="c", execution_backend="cython")(torch.from_numpy(payloads), words)
    return words.numpy()


@pytest.mark.parametrize("constants", [(0, 0, 0), WIDEST])
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_a_negative_payload_does_not_spill_its_sign(constants, dtype):
    payloads = np.array([0, 1, -1, -2, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    expected = tc.trace.pack(*constants, payloads.astype(np.int64) % 2**32)
    np.testing.assert_array_equal(evaluated(constants, payloads), expected)


def test_a_float_payload_keeps_its_bits():
    payloads = np.float32([-1.5, 0.1, -0.0])
    np.testing.assert_array_equal(evaluated((7, 2, 8), payloads), tc.trace.pack(7, 2, 8, payloads.view(np.uint32)))


@pytest.mark.parametrize(("payload", "bits"), [(0, 0), (-1, 2**32 - 1), (-1.5, 0xBFC00000)])
def test_a_constant_payload(payload, bits):
    assert evaluated(WIDEST, np.int32([0]), lambda _: payload)[0] == tc.trace.pack(*WIDEST, bits)


def test_a_constant_field_that_does_not_fit_is_named():
    from tilecost.trace.tilelang import pack

    with pytest.raises(ValueError, match="lane is 16"):
        pack(0, 0, 16)
