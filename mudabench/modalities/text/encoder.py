"""A sentence encoder as plain data: its architecture, its tokeniser and its weights.

The cache and a saved model hold an encoder in this form. It is rebuilt from classes that are installed, with no
download, no pickle and no code of its own.
"""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn

from mudabench.core.errors import MudabenchError
from mudabench.modalities.pools import upload
from mudabench.modalities.text.tokens import Tokens, padded, trimmed
from mudabench.modalities.true_fp32 import true_fp32
from mudabench.nn.backbone import Backbone, Features

PoolingMode = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]

_TEXTS_AT_ONCE = 256  # The tokeniser keeps much more of a text than its numbers.
_TOKENS_AT_ONCE = {"cpu": 1024, "cuda": 16_384}  # On a CPU, larger batches are no faster, and hold more padding.
# With such settings, transformers would fetch code or weights, or make a list of any length.
_UNSAFE_SETTINGS = ("implementation", "kernel", "auto_map", "quantization", "pretrained", "label", "name_or_path")


def import_extra(module: str) -> Any:
    """Import a library of the extra `text`, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MudabenchError(
            f"A sentence encoder needs the library sentence-transformers ({error}). Install it with "
            "`pip install sentence-transformers`, or with `pip install '.[text]'` in a clone of mudabench. "
            "Or train with --backbone words, which needs neither that nor a download."
        ) from error


class Layer(BaseModel):
    """One step after the pooling."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["Linear", "LayerNorm", "Normalize", "Identity", "Tanh", "ReLU", "GELU", "Sigmoid"]
    sizes: tuple[int, ...] = Field(default=(), max_length=2)
    has_bias: bool = True

    def build(self) -> nn.Module:
        if self.kind == "Normalize":
            return _Normalize()
        options = {"bias": self.has_bias} if self.kind == "Linear" else {}
        layer: nn.Module = getattr(nn, self.kind)(*self.sizes, **options)
        return layer


class Architecture(BaseModel):
    """All of an encoder but its weights."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    transformer: str | None  # A class of transformers, or None for a table with a vector for each token.
    config: dict[str, Any]
    pooling: tuple[PoolingMode, ...] = Field(max_length=6)
    layers: tuple[Layer, ...]
    width: int
    tokenizer: str  # As the library tokenizers writes it.
    most_tokens: int | None = Field(ge=1)
    prompt: str = ""
    lower_case: bool = False

    def to_tensor(self) -> Tensor:
        return torch.frombuffer(bytearray(self.model_dump_json().encode()), dtype=torch.uint8)

    @classmethod
    def of_tensor(cls, tensor: Tensor) -> Self:
        return cls.model_validate_json(tensor.numpy().tobytes())


def safe_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a transformer's settings that only say what it computes."""
    return {
        name: value
        for name, value in config.items()
        if not name.startswith("_") and not any(word in name for word in _UNSAFE_SETTINGS)
    }


class _Normalize(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.normalize(x, dim=1)


class SentenceNetwork(Backbone):
    """A network from rows of token numbers to the texts' embeddings."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.body = _body(architecture)
        self.layers = nn.Sequential(*(layer.build() for layer in architecture.layers))
        self.width = architecture.width
        self.channels = architecture.width
        self.spatial = False
        self._pooling = architecture.pooling
        self._padding = architecture.config.get("pad_token_id") or 0
        has_unit_length = any(layer.kind == "Normalize" for layer in architecture.layers[-1:])
        self._scale = architecture.width**0.5 if has_unit_length else 1.0

    def embeddings(self, rows: Tensor) -> Tensor:
        """Return what sentence-transformers gives for these texts."""
        is_token = rows > 0
        ids = torch.where(is_token, rows - 1, self._padding)
        if isinstance(self.body, nn.Embedding):
            vectors = self.body(ids)
        else:
            vectors = self.body(input_ids=ids, attention_mask=is_token.long())[0]
        pooled = torch.cat([_pooled(vectors.float(), is_token, mode) for mode in self._pooling], dim=1)
        embeddings: Tensor = self.layers(pooled)
        return embeddings

    def forward(self, x: Tensor) -> Features:
        """Return the embeddings, scaled to values of about 1, which new layers are initialised for."""
        return Features.of(self._scale * self.embeddings(trimmed(x)))


def _body(architecture: Architecture) -> nn.Module:
    """Build the part that gives a vector for each token."""
    config = safe_config(architecture.config)
    if architecture.transformer is None:
        return nn.Embedding(config["vocab_size"], config["hidden_size"])
    transformers = import_extra("transformers")
    model_class = getattr(transformers, architecture.transformer)
    # A model that is made of other models may fetch those.
    is_plain = issubclass(model_class, transformers.PreTrainedModel) and not model_class.config_class.sub_configs
    if not is_plain or model_class.main_input_name != "input_ids":
        raise ValueError(f"{architecture.transformer} is not a transformer of text alone")
    body: nn.Module = model_class(model_class.config_class(**config))
    return body


def _pooled(vectors: Tensor, is_token: Tensor, mode: PoolingMode) -> Tensor:
    """Return one vector for each text, from those of its tokens."""
    if mode == "cls":
        return vectors[:, 0]
    if mode == "lasttoken":
        return vectors[torch.arange(len(vectors), device=vectors.device), is_token.sum(dim=1) - 1]
    if mode == "max":
        return vectors.masked_fill(~is_token[:, :, None], -torch.inf).amax(dim=1)
    weights = is_token.cumsum(dim=1) * is_token if mode == "weightedmean" else is_token
    total = weights.sum(dim=1, keepdim=True).clamp(min=1)
    return (vectors * weights[:, :, None]).sum(dim=1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


@dataclass(frozen=True, eq=False)
class SentenceEncoder:
    """An architecture with its weights. A fine-tuned model has none here, since its method holds them."""

    architecture: Architecture
    weights: Mapping[str, Tensor]

    @cached_property
    def network(self) -> SentenceNetwork:
        """The network, in eval mode. It is shared, so copy it before training it."""
        # A run's random numbers must not depend on whether it was the one to build this.
        with torch.random.fork_rng(devices=[]):
            network = SentenceNetwork(self.architecture)
        if self.weights:
            network.load_state_dict(self.weights)
        return network.eval()

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = import_extra("tokenizers").Tokenizer.from_str(self.architecture.tokenizer)
        tokenizer.no_padding()
        return tokenizer

    def tokens(self, texts: Sequence[str], most: int | None) -> Tokens:
        """Return the token numbers of each text, up to `most`."""
        architecture = self.architecture
        tokenizer = self._tokenizer
        if most is None:
            tokenizer.no_truncation()
        else:
            tokenizer.enable_truncation(most, direction=(tokenizer.truncation or {}).get("direction", "right"))
        numbers = []
        cut_at = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            batch = [architecture.prompt + text for text in texts[start : start + _TEXTS_AT_ONCE]]
            if architecture.lower_case:
                batch = [text.lower() for text in batch]
            for encoding in tokenizer.encode_batch_fast(batch, add_special_tokens=bool(architecture.transformer)):
                numbers.append(np.array(encoding.ids, np.int32) + 1)
                cut_at.append(len(encoding) if encoding.overflowing else 0)
        return Tokens(numbers, np.array(cut_at, np.int32))

    def embeddings(
        self,
        numbers: Sequence[NDArray[np.int32]],
        device: torch.device,
        on_batch: Callable[[int], object] = lambda count: None,
    ) -> NDArray[np.float32]:
        """Return the embedding of each text, in fp32. `on_batch` is told how many more texts are done.

        Texts of like length are encoded together, so that little padding is computed.
        """
        network = self.network.to(device)
        embeddings = np.empty((len(numbers), network.width), np.float32)
        waiting = np.argsort([-len(of_text) for of_text in numbers], kind="stable")
        while len(waiting):
            longest = max(len(numbers[waiting[0]]), 1)
            size = max(_TOKENS_AT_ONCE.get(device.type, 4096) // longest, 1)
            batch, waiting = np.split(waiting, [size])
            rows = upload(padded([numbers[place] for place in batch], longest), device).long()
            with torch.no_grad(), true_fp32():
                embeddings[batch] = network.embeddings(rows).cpu().numpy()
            on_batch(len(batch))
        return embeddings
