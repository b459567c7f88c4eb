"""Put Whisper's published weights into faster-whisper's format, in int8.

CTranslate2's own converter does the same, but it needs torch and transformers.
"""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from safetensors.numpy import load_file
from tokenizers import Tokenizer

TIMESTAMP_STEP_S = 0.02


def convert(source: Callable[[str], Path], folder: Path) -> None:
    """`source` gives each file of a model in the format of transformers, by its name."""
    config = json.loads(source("config.json").read_bytes())
    generation = json.loads(source("generation_config.json").read_bytes())
    tensors = load_file(source("model.safetensors"))
    sizes = [
        f"{half}coder_{size}" for half in ("en", "de") for size in ("layers", "attention_heads")
    ]
    spec = WhisperSpec(*[config[size] for size in sizes])
    _fill(spec, {name.removeprefix("model."): tensor for name, tensor in tensors.items()})

    ids = Tokenizer.from_file(str(source("tokenizer.json"))).get_vocab()
    tokens = sorted(ids, key=ids.__getitem__)
    n_timestamps = config["vocab_size"] - len(tokens)  # older tokenizers do not list them
    spec.register_vocabulary(
        tokens + [f"<|{n * TIMESTAMP_STEP_S:.2f}|>" for n in range(n_timestamps)]
    )
    spec.config.suppress_ids = generation.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = generation.get("begin_suppress_tokens") or []
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.config.alignment_heads = generation.get("alignment_heads", [])
    spec.validate()
    spec.optimize("int8")
    spec.save(str(folder))
    for name in ("tokenizer.json", "preprocessor_config.json"):
        shutil.copyfile(source(name), folder / name)


def _fill(spec: Any, tensors: dict[str, Any]) -> None:
    def put(layer: Any, *names: str) -> None:
        """Several products of one input become one. A key has no bias."""
        matrices = [tensors[f"{name}.weight"] for name in names]
        no_bias = np.zeros(len(matrices[0]), matrices[0].dtype)
        layer.weight = np.concatenate(matrices)
        layer.bias = np.concatenate([tensors.get(f"{name}.bias", no_bias) for name in names])

    def put_norm(norm: Any, name: str) -> None:
        norm.gamma, norm.beta = tensors[f"{name}.weight"], tensors[f"{name}.bias"]

    def put_attention(attention: Any, name: str, *groups: str) -> None:
        put_norm(attention.layer_norm, f"{name}_layer_norm")
        for linear, parts in zip(attention.linear, groups, strict=True):
            put(linear, *[f"{name}.{part}_proj" for part in parts.split()])

    for half, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = tensors[f"{half}.embed_positions.weight"]
        put_norm(stack.layer_norm, f"{half}.layer_norm")
        for number, layer in enumerate(stack.layer):
            name = f"{half}.layers.{number}"
            put_attention(layer.self_attention, f"{name}.self_attn", "q k v", "out")
            if half == "decoder":
                put_attention(layer.attention, f"{name}.encoder_attn", "q", "k v", "out")
            put_norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
            put(layer.ffn.linear_0, f"{name}.fc1")
            put(layer.ffn.linear_1, f"{name}.fc2")
    put(spec.encoder.conv1, "encoder.conv1")
    put(spec.encoder.conv2, "encoder.conv2")
    spec.decoder.embeddings.weight = tensors["decoder.embed_tokens.weight"]
    spec.decoder.projection.weight = tensors["decoder.embed_tokens.weight"]
