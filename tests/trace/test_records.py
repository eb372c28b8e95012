from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tilecost as tc

VECTORS = pd.read_csv(Path(__file__).parents[1] / "data/trace/trace_pack_vectors.csv", dtype=str)
FIELDS = ["event_id", "kind", "lane", "payload"]
VALID = VECTORS[VECTORS["error"].isna()]


def test_pack_equals_tileops():
    words = tc.trace.pack(*(VALID[name].astype("int64") for name in FIELDS))
    assert words.dtype == np.int64
    assert words.tolist() == list(map(int, VALID["w1_i64"]))


@pytest.mark.parametrize(("column", "dtype"), [("w1_i64", np.int64), ("w1_u64", np.uint64), ("w1_u64", None)])
def test_unpack_takes_signed_and_unsigned_words(column, dtype):
    words = list(map(int, VALID[column]))
    fields = tc.trace.unpack(words if dtype is None else np.array(words, dtype))
    np.testing.assert_array_equal(np.transpose(fields), VALID[FIELDS].astype("int64"))


@pytest.mark.parametrize("row", VECTORS.loc[VECTORS["error"].notna(), FIELDS].astype("int64").to_dict("records"))
def test_a_field_that_does_not_fit_is_named(row):
    (name,) = (name for name, value in row.items() if value)
    with pytest.raises(ValueError, match=f"{name} is {row[name]}"):
        tc.trace.pack(**row)


def test_fields_broadcast_and_narrow_types_do_not_wrap():
    words = tc.trace.pack(np.uint8([[1], [2]]), tc.trace.END, np.int8(15), np.uint32([0, 2**32 - 1]))
    fields = tc.trace.unpack(words)
    assert fields.event_id.tolist() == [[1, 1], [2, 2]]
    assert fields.lane.tolist() == [[15, 15]] * 2
    assert fields.payload.tolist() == [[0, 2**32 - 1]] * 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tc.trace.pack([0, 2**24], 0, 0), r"event_id\[1\]"),
        (lambda: tc.trace.pack(0, 0, 0, 1.5), "payload"),
        (lambda: tc.trace.pack(0, 0, 0, 2**70), "payload"),
        (lambda: tc.trace.pack([1, 2], 0, [1, 2, 3]), "do not line up"),
        (lambda: tc.trace.unpack(np.ones(2)), "64-bit integers"),
        (lambda: tc.trace.unpack([2**64]), "64-bit integers"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(tc.InputError, match=message):
        call()
