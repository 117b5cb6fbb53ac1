"""Models that PyTorch exports, with weights from the Hugging Face hub."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from feeds import Feed, noise, tokens
from transformers import AutoModelForCausalLM, DynamicCache, WhisperModel


class Step(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, network: Any, run: Callable[..., Any]) -> None:
        super().__init__()
        self.network, self.run = network, run

    def forward(self, *inputs: Any) -> Any:
        return self.run(*inputs)


def export(step: Step, example: Feed, axes: list[dict[int, str]], path: Path) -> None:
    inputs = tuple(map(torch.from_numpy, example.values()))
    with torch.no_grad():
        torch.onnx.export(
            step.eval(), inputs, path, input_names=list(example), dynamic_shapes=(tuple(axes),)
        )


def whisper_encoder(path: Path) -> dict[str, Feed]:
    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    step = Step(encoder, lambda mel: encoder(mel).last_hidden_state)
    export(step, {"mel": noise(2, 80, 3000)}, [{0: "batch"}], path)
    return {"30s": {"mel": noise(1, 80, 3000)}}


def smollm2(path: Path) -> dict[str, Feed]:
    """One step of a language model. Its keys and values go in and come out as plain tensors."""
    network = AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32
    )
    heads, layers = network.config.num_key_value_heads, network.config.num_hidden_layers
    width = network.config.hidden_size // network.config.num_attention_heads

    def run(ids: Any, mask: Any, *past: Any) -> Any:
        cache = DynamicCache()
        for layer in range(layers):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = network(ids, attention_mask=mask, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    def feed(batch: int, new: int, old: int) -> Feed:
        past = {f"past{i}": noise(batch, heads, old, width) / 10 for i in range(2 * layers)}
        mask = np.ones((batch, old + new), np.int64)
        return {"ids": tokens(40000, batch, new), "mask": mask, **past}

    axes = [{0: "batch", 1: "new"}, {0: "batch", 1: "total"}]
    export(Step(network, run), feed(2, 3, 5), axes + [{0: "batch", 2: "old"}] * 2 * layers, path)
    return {"prefill64": feed(1, 64, 0), "decode256": feed(1, 1, 256)}
