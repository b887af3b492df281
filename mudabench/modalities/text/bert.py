"""BERT's encoder (Devlin et al., 2019), which most sentence encoders are built on.

The library transformers has it too, but takes seconds to import, and spends its dense layers on the padding as well.
"""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

OWN_BERT = "bert"

# The names of the weights in transformers, and here.
_NAMES = {
    r"embeddings\.word_embeddings": "words",
    r"embeddings\.position_embeddings": "positions",
    r"embeddings\.token_type_embeddings": "segments",
    r"embeddings\.LayerNorm": "norm",
    r"encoder\.layer\.(\d+)\.attention\.self\.(query|key|value)": r"blocks.\1.\2",
    r"encoder\.layer\.(\d+)\.attention\.output\.dense": r"blocks.\1.mix",
    r"encoder\.layer\.(\d+)\.attention\.output\.LayerNorm": r"blocks.\1.attention_norm",
    r"encoder\.layer\.(\d+)\.intermediate\.dense": r"blocks.\1.widen",
    r"encoder\.layer\.(\d+)\.output\.dense": r"blocks.\1.narrow",
    r"encoder\.layer\.(\d+)\.output\.LayerNorm": r"blocks.\1.output_norm",
}


def is_plain_bert(class_name: str, config: Mapping[str, Any]) -> bool:
    """Return whether `Bert` computes what this class of transformers does under these settings."""
    has_absolute_positions = config.get("position_embedding_type", "absolute") == "absolute"
    is_encoder = class_name == "BertModel" and not config.get("is_decoder")
    return is_encoder and has_absolute_positions and config["hidden_act"] == "gelu"


def bert_weights(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return a `BertModel`'s weights under their names here. Its pooler is left out, since no encoder uses it."""
    weights = {}
    for name, tensor in state.items():
        layer, _, kind = name.rpartition(".")
        for theirs, ours in _NAMES.items():
            if match := re.fullmatch(theirs, layer):
                weights[f"{match.expand(ours)}.{kind}"] = tensor
    return weights


class _Packing:
    """The move between a padded batch and the list of its tokens alone. A compiled step keeps the padding."""

    def __init__(self, is_token: Tensor) -> None:
        self.mask = is_token[:, None, None, :]
        self._shape = is_token.shape
        keeps_all = torch.compiler.is_compiling() or bool(is_token.all())
        self._places = None if keeps_all else is_token.flatten().nonzero()[:, 0]

    def pack(self, batch: Tensor) -> Tensor:
        tokens = batch.flatten(0, 1)
        return tokens if self._places is None else tokens.index_select(0, self._places)

    def unpack(self, tokens: Tensor) -> Tensor:
        if self._places is not None:
            tokens = tokens.new_zeros(self._shape.numel(), tokens.shape[1]).index_copy_(0, self._places, tokens)
        return tokens.reshape(*self._shape, -1)


class _Block(nn.Module):
    """Self-attention and then two dense layers, each added to its input and normalised."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        width = config["hidden_size"]
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.mix = nn.Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, config["layer_norm_eps"])
        self.widen = nn.Linear(width, config["intermediate_size"])
        self.narrow = nn.Linear(config["intermediate_size"], width)
        self.output_norm = nn.LayerNorm(width, config["layer_norm_eps"])
        self.dropout = nn.Dropout(config["hidden_dropout_prob"])
        self._heads = config["num_attention_heads"]
        self._attention_dropout = config["attention_probs_dropout_prob"]

    def forward(self, x: Tensor, packing: _Packing) -> Tensor:
        query, key, value = (
            packing.unpack(layer(x)).unflatten(2, (self._heads, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        dropout = self._attention_dropout if self.training else 0.0
        attended = functional.scaled_dot_product_attention(query, key, value, packing.mask, dropout)
        mixed = self.mix(packing.pack(attended.transpose(1, 2).flatten(2)))
        x = self.attention_norm(x + self.dropout(mixed))
        output: Tensor = self.output_norm(x + self.dropout(self.narrow(functional.gelu(self.widen(x)))))
        return output


class Bert(nn.Module):
    """A network that gives a vector for each token. `config` has the settings that transformers keeps."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        width = config["hidden_size"]
        self.words = nn.Embedding(config["vocab_size"], width)
        self.positions = nn.Embedding(config["max_position_embeddings"], width)
        self.segments = nn.Embedding(config["type_vocab_size"], width)
        self.norm = nn.LayerNorm(width, config["layer_norm_eps"])
        self.dropout = nn.Dropout(config["hidden_dropout_prob"])
        self.blocks = nn.ModuleList(_Block(config) for _ in range(config["num_hidden_layers"]))

    def forward(self, ids: Tensor, is_token: Tensor) -> Tensor:
        packing = _Packing(is_token)
        vectors = self.words(ids) + self.segments.weight[0] + self.positions.weight[: ids.shape[1]]
        x = self.dropout(self.norm(packing.pack(vectors)))
        for block in self.blocks:
            x = block(x, packing)
        return packing.unpack(x)
