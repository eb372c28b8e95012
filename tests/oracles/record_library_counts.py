"""Record what Hugging Face's own models multiply, for the small configs in data/workloads/library_counts.jsonl.

Run by hand where torch and transformers are installed. The present counts are from torch 2.13 and transformers 5.27.
"""

import json
from pathlib import Path

import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

PATH = Path(__file__).parents[1] / "data/workloads/library_counts.jsonl"
TOKENS = 3


def counted(values):
    config = transformers.AutoConfig.for_model(**values, pad_token_id=0, bos_token_id=1, eos_token_id=1)
    kind = transformers.AutoModelForMaskedLM if "bert" in config.model_type else transformers.AutoModelForCausalLM
    model = kind.from_config(config, attn_implementation="eager", experts_implementation="eager").eval()
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model(torch.full((1, TOKENS), 2))
    rotary = sum(sum(flops.values()) for module, flops in counter.get_flop_counts().items() if "rotary" in module)
    record = {"config": values, "tokens": TOKENS, "multiply_adds": (counter.get_total_flops() - rotary) // 2}
    if layer_types := getattr(config, "layer_types", None):
        record["windowed_layers"] = len(layer_types) - layer_types.count("full_attention")
    return record


if __name__ == "__main__":
    records = [counted(json.loads(line)["config"]) for line in PATH.read_text().splitlines()]
    PATH.write_text("".join(json.dumps(record) + "\n" for record in records))
