"""Phases, attention, experts, sharding and types."""

import numpy as np
import pytest

import tilecost as tc
from oracles.transformer_counter import multiply_adds
from tilecost.dtypes import BITS
from tilecost.workloads.transformers import list_transformers


def work(table):
    return table.m * table.n * table.k * table.batch * table.repeats


def only(table, **values):
    [(column, value)] = values.items()
    return table.isel(gemm=np.isin(table[column], value))


def test_grouped_query_decode_reads_each_key_and_value_once():
    attention = only(tc.transformer_gemms("llama-3-8b", tokens=1, context=8192), layer="attention")
    assert attention.repeats.values.tolist() == [32, 32]
    bits = np.array([BITS[dtype] for dtype in attention.dtype_b.values])
    assert (attention.n * attention.k * attention.batch * bits).sum() // 8 == 33_554_432


@pytest.mark.parametrize(
    ("model", "q"), [("qwen3-4b", (4096, 2560)), ("gpt-oss-20b", (4096, 2880)), ("qwen2.5-7b", (3584, 3584))]
)
def test_head_size(rows, model, q):
    assert rows(only(tc.transformer_gemms(model, tokens=1), label="q"), "n k") == [q]


def test_one_token_uses_some_experts_and_many_use_all():
    one, many = (tc.transformer_gemms("mixtral-8x7b", tokens=tokens).isel(gemm=slice(-1)) for tokens in (1, 4))
    assert work(one).sum() == 12_617_515_008
    assert (work(many) // many.m).sum() == 46_440_382_464


@pytest.mark.parametrize("seed", range(25))
def test_against_a_loop_that_counts(seed):
    random = np.random.default_rng(seed)
    kv_heads, group, size, hidden, width, experts, tokens, sequences, window = random.integers(1, 9, 9).tolist()
    config = {
        "model_type": "gpt_oss",
        "num_hidden_layers": 3,
        "layer_types": random.choice(["sliding_attention", "full_attention"], 3).tolist(),
        "sliding_window": window,
        "hidden_size": hidden,
        "head_dim": size,
        "num_attention_heads": kv_heads * group,
        "num_key_value_heads": kv_heads,
        "intermediate_size": width,
        "num_local_experts": experts,
        "num_experts_per_tok": int(random.integers(1, experts + 1)),
        "vocab_size": 11,
    }
    context = tokens + seed % 5
    table = tc.transformer_gemms(config, tokens=tokens, batch=sequences, context=context, fused=seed % 2 == 0)
    counted = multiply_adds(config, tokens=tokens, sequences=sequences, context=context)
    assert {layer: work(only(table, layer=layer)).sum().item() for layer in counted} == counted
    loads = only(table, label="expert_down")
    assert loads.batch.sum() <= experts
    assert loads.m.max() - loads.m.min() <= 1


@pytest.mark.parametrize("model", list_transformers())
def test_work_is_linear_in_tokens_and_thrice_in_training(model):
    sweep = tc.transformer_gemms(model, tokens=[1, 37, 2048, 37])
    one, *more = (work(only(sweep, tokens=count)).sum() for count in (1, 37, 2048))
    assert more == [37 * one, 2048 * one]
    forward, training = (tc.transformer_gemms(model, tokens=37, context=200, phase=p) for p in ("prefill", "training"))
    assert work(training).sum() == 3 * work(forward).sum()


def test_backward_shapes_and_types(rows):
    table = tc.transformer_gemms("gpt2", tokens=5, batch=2, phase="training", weight_dtype="int8")
    assert rows(only(table, label=["up", "up_dgrad", "up_wgrad"]), "m n k dtype_b phase") == [
        (10, 3072, 768, "int8", "forward"),
        (10, 768, 3072, "int8", "backward"),
        (768, 3072, 10, "bf16", "backward"),
    ]


def test_fused_projections(rows):
    table = tc.transformer_gemms("llama-3-8b", phase="decode", batch=4, fused=True)
    assert rows(table, "label m n") == [
        ("qkv", 4, 6144),
        ("o", 4, 4096),
        ("gate_up", 4, 28672),
        ("down", 4, 4096),
        ("head", 4, 128256),
    ]


def test_latent_attention_decodes_from_the_compressed_cache(rows):
    weights, decode = (tc.transformer_gemms("deepseek-v3", tokens=1, context=context) for context in (None, 4096))
    assert rows(only(decode, layer="attention"), "m n k batch") == [(128, 4096, 576, 1), (128, 512, 4096, 1)]
    assert work(decode).sum() - work(only(decode, layer="attention")).sum() == work(weights).sum()
    prefill = tc.transformer_gemms("deepseek-v3", tokens=16, context=64)
    assert rows(only(prefill, label=["kv_b", "scores", "values"]), "m n k batch") == [
        (64, 32768, 512, 1),
        (16, 64, 192, 128),
        (16, 128, 64, 128),
    ]


def test_tensor_parallelism_splits_the_work():
    whole, share = (tc.transformer_gemms("llama-3-70b", tokens=9, context=99, tensor_parallel=n) for n in (1, 8))
    np.testing.assert_array_equal(8 * work(share), work(whole))


def test_tensor_parallelism_copies_what_it_cannot_split(rows):
    table = tc.transformer_gemms("mixtral-8x7b", tokens=1, context=64, tensor_parallel=16)
    assert rows(only(table, label=["q", "k", "scores", "router"]), "m n batch") == [
        (1, 256, 1),
        (1, 128, 1),
        (2, 64, 1),
        (1, 8, 1),
    ]
    assert tc.transformer_gemms("gpt2", tokens=1, tensor_parallel=4).n[-1] == 12565


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        ("deepseek-v3", {}, ("bf16", "fp8", "bf16", "fp8", "bf16")),
        ("gpt-oss-20b", {}, ("bf16", "bf16", "bf16", "fp4", "bf16")),
        ("deepseek-v3", {"dtype": "half"}, ("fp16",) * 5),
        ("mixtral-8x7b", {"weight_dtype": "int4", "cache_dtype": "fp8"}, ("bf16", "int4", "fp8", "int4", "int4")),
    ],
)
def test_types(model, options, expected):
    table = tc.transformer_gemms(model, tokens=1, context=8, **options)
    operands = [only(table, label=label).dtype_b.item() for label in ("o", "scores", "expert_up", "head")]
    assert (*set(table.dtype_a.values), *operands) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokens": None}, "tokens is missing"),
        ({"tokens": [1, 0]}, r"tokens\[1\] is 0"),
        ({"tokens": 2**62, "batch": 4}, "fits int64"),
        ({"batch": [1, 2]}, "one number"),
        ({"tokens": 9, "context": 8}, "includes the 9 new tokens"),
        ({"phase": "train"}, "Did you mean 'training'"),
        ({"tensor_parallel": 3}, "does not divide 28 attention heads"),
        ({"tensor_parallel": 7}, "does not divide 4 key-value heads"),
        ({"weight_dtype": "int3"}, "weight_dtype"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(tc.InputError, match=message):
        tc.transformer_gemms("qwen2.5-7b", **{"tokens": 1} | options)
