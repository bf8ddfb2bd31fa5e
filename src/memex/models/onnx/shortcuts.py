"""Rewriting a ModernBERT's weights so that its int8 graph needs fewer passes between the matrix products.

How much precision this costs depends on the weights, so it is only for models on which that was measured.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The matrix that turns the rotated states back.
ROTATION = "rotation"
# GELU(x) is close to SiLU(slope * x) / slope, and SiLU takes a third of the time.
_SLOPE = 1.702


def rewrite(
    published: Mapping[str, NDArray[np.float32]], config: Mapping[str, Any]
) -> dict[str, NDArray[np.float32]]:
    """Scale for SiLU, rotate the states at random, and move each norm's weights into the layer after it.

    The rotation spreads a token's few large values over all channels. Once normed, every token then fits one
    fixed scale of bytes, which need be neither found nor applied. The first channel takes the token's mean,
    so leaving it empty does a norm's centring.
    """
    weights, width, epsilon = dict(published), config["hidden_size"], config["norm_eps"]
    directions = np.random.default_rng(0).standard_normal((width, width), np.float32)
    directions[:, 0] = 1
    rotation = np.linalg.qr(directions).Q
    centring = rotation * (np.arange(width) > 0)
    weights[ROTATION] = rotation.T

    table = weights["embeddings.tok_embeddings.weight"]
    table = (table - table.mean(-1, keepdims=True)) / np.sqrt(table.var(-1, keepdims=True) + epsilon)
    weights["embeddings.tok_embeddings.weight"] = (table * weights.pop("embeddings.norm.weight")) @ rotation
    for number in range(config["num_hidden_layers"]):
        attention, block = f"layers.{number}.attn", f"layers.{number}.mlp"
        reads = weights.pop(f"{attention}_norm.weight")[:, None] * centring if number else rotation
        weights[f"{attention}.Wqkv.weight"] = weights[f"{attention}.Wqkv.weight"] @ reads
        widening = (weights[f"{block}.Wi.weight"] * weights.pop(f"{block}_norm.weight")) @ centring
        activated, gate = np.split(widening, 2)
        weights[f"{block}.Wi.weight"] = np.vstack([activated * _SLOPE, gate / _SLOPE])
        for output in (f"{attention}.Wo.weight", f"{block}.Wo.weight"):
            weights[output] = centring.T @ weights[output]
    return weights
