"""The GEMMs that one device runs in one forward pass."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tilecost.errors import InputError
from tilecost.workloads.transformers.architecture import Architecture, Experts, Latent


class Product(NamedTuple):
    label: str
    layer: str
    m: int
    n: int
    k: int
    batch: int
    repeats: int
    operand: str = "weight"  # what B holds: "weight", "cache" or "activation"


@dataclass(frozen=True)
class ForwardPass:
    model: Architecture
    tokens: int  # new tokens in each sequence
    sequences: int
    context: int | None  # tokens in each sequence, the new ones included
    decode: bool
    devices: int
    fused: bool

    @property
    def rows(self) -> int:
        return self.tokens * self.sequences

    @property
    def heads(self) -> int:
        return self._share(self.model.heads, "attention heads")

    @property
    def kv_heads(self) -> int:
        """With more devices than key-value heads, each device keeps a copy of one."""
        return 1 if self.devices % self.model.kv_heads == 0 else self._share(self.model.kv_heads, "key-value heads")

    def products(self) -> Iterator[Product]:
        model = self.model
        yield from self._latent_attention(model.latent) if model.latent else self._grouped_attention()
        if model.dense_layers:
            yield from self._mlp("", "mlp", model.mlp_width, self.rows, model.dense_layers)
        if model.experts and model.experts.layers:
            yield from self._mixture(model.experts)
        if model.embedding != model.hidden:
            yield Product("project_in", "head", self.rows, model.hidden, model.embedding, 1, 1)
            yield Product("project_out", "head", self.rows, model.embedding, model.hidden, 1, 1)
        padded_share = -(-model.vocabulary // self.devices)
        yield Product("head", "head", self.rows, padded_share, model.embedding, 1, 1)

    def _share(self, total: int, what: str) -> int:
        if total % self.devices:
            raise InputError(
                f"tensor_parallel is {self.devices}, which does not divide {total} {what}. Give a divisor."
            )
        return total // self.devices

    def _joined(self, widths: Mapping[str, int], fused_label: str) -> Mapping[str, int]:
        """Projections of one input, as one GEMM if they are fused."""
        return {fused_label: sum(widths.values())} if self.fused and len(widths) > 1 else widths

    def _projection(self, label: str, n: int, k: int) -> Product:
        return Product(label, "attention_projection", self.rows, n, k, 1, self.model.layers)

    def _grouped_attention(self) -> Iterator[Product]:
        size, hidden = self.model.head_size, self.model.hidden
        widths = {"q": self.heads * size, "k": self.kv_heads * size, "v": self.kv_heads * size}
        for label, width in self._joined(widths, "qkv").items():
            yield self._projection(label, width, hidden)
        yield from self._attention(self.kv_heads, size, size, "cache")
        yield self._projection("o", hidden, self.heads * size)

    def _latent_attention(self, latent: Latent) -> Iterator[Product]:
        hidden, cached_size = self.model.hidden, latent.rank + latent.rotary_size
        query_width = self.heads * self.model.head_size
        queries = {"q_a": latent.query_rank} if latent.query_rank else {"q": query_width}
        for label, width in self._joined({**queries, "kv_a": cached_size}, "qkv_a").items():
            yield self._projection(label, width, hidden)
            if latent.query_rank and label != "kv_a":
                yield self._projection("q_b", query_width, latent.query_rank)
        if self.decode and self.context:
            # Decoding moves kv_b onto the queries and the outputs, so that all heads read the cache as it is stored.
            yield self._projection("k_b", latent.rank, latent.key_size)._replace(batch=self.heads)
            yield from self._attention(1, cached_size, latent.rank, "cache")
            yield self._projection("v_b", latent.value_size, latent.rank)._replace(batch=self.heads)
        else:
            expanded = self._projection("kv_b", self.heads * (latent.key_size + latent.value_size), latent.rank)
            yield expanded._replace(m=self.sequences * (self.context or self.tokens))
            yield from self._attention(self.heads, self.model.head_size, latent.value_size, "activation")
        yield self._projection("o", hidden, self.heads * latent.value_size)

    def _attention(self, kv_heads: int, key_size: int, value_size: int, operand: str) -> Iterator[Product]:
        """The queries that share a key-value head are rows of one GEMM, so each key and value is read once."""
        if self.context is None:
            return
        queries = self.tokens * self.heads // kv_heads
        batch = self.sequences * kv_heads
        layers_by_keys: dict[int, int] = {}
        for window, layers in self.model.layers_by_window.items():
            keys = min(self.context, window or self.context)
            layers_by_keys[keys] = layers_by_keys.get(keys, 0) + layers
        for keys, layers in layers_by_keys.items():
            prefix = "window_" if keys < self.context else ""
            yield Product(f"{prefix}scores", "attention", queries, keys, key_size, batch, layers, operand)
            yield Product(f"{prefix}values", "attention", queries, value_size, keys, batch, layers, operand)

    def _mlp(self, prefix: str, layer: str, width: int, rows: int, repeats: int, batch: int = 1) -> Iterator[Product]:
        share, hidden = self._share(width, f"{layer} columns"), self.model.hidden
        widths = {"gate": share, "up": share} if self.model.gated else {"up": share}
        for label, columns in self._joined(widths, "gate_up").items():
            yield Product(prefix + label, layer, rows, columns, hidden, batch, repeats)
        yield Product(prefix + "down", layer, rows, hidden, share, batch, repeats)

    def _mixture(self, experts: Experts) -> Iterator[Product]:
        yield Product("router", "router", self.rows, experts.count, self.model.hidden, 1, experts.layers)
        for rows, busy_experts in spread_evenly(self.rows * experts.per_token, experts.count):
            yield from self._mlp("expert_", "expert", experts.width, rows, experts.layers, busy_experts)
        if experts.shared_width:
            yield from self._mlp("shared_", "shared_expert", experts.shared_width, self.rows, experts.layers)
        if experts.shared_is_gated:
            yield Product("shared_router", "router", self.rows, 1, self.model.hidden, 1, experts.layers)


def spread_evenly(tokens: int, experts: int) -> list[tuple[int, int]]:
    """Deal out routed tokens. Each pair is a load and how many experts have it; idle experts are left out."""
    load, fuller = divmod(tokens, experts)
    return [pair for pair in ((load + 1, fuller), (load, experts - fuller)) if all(pair)]
