"""Loading a model of sentence-transformers, and keeping it in the cache as plain data.

That library takes many seconds to import, so only the first command that names a model imports it.
"""

import functools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import nn

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.data.cache import cached_bytes, cached_text, forget
from mudabench.modalities.backbones import BackboneChoice, hash_weights
from mudabench.modalities.own_networks import first_line
from mudabench.modalities.text.encoder import Architecture, Layer, SentenceEncoder, import_extra, safe_config
from mudabench.modalities.weight_files import snapshot_folder
from mudabench.store.version import version_of

_ORGANISATION = "sentence-transformers/"
_ARCHITECTURE = "architecture"  # The name of the tensor that holds it, among the weights.
_LONGEST_LIMIT = 2**20  # A tokeniser with no limit states a huge one.
_TRIAL_TEXTS = ("Is it OK?", "A naïve café in 東京 charged $12.50,\nso we LEFT at once 🙂")
_DECIDING_SETTING = re.compile(r"(_act|activation|_heads|_eps|_epsilon|dropout_prob|dropout_rate)$")
_TOLERANCE = 1e-3  # As a share of the largest value in an embedding.


class _Facts(NamedTuple):
    """What is remembered of a model, so that a run can be planned without it."""

    digest: str
    width: int
    size: int  # In bytes, as the cache holds it.


def choose_encoder(option: str) -> BackboneChoice:
    """Return the choice of the model with this name, or in this folder. A failure to load it comes before training."""
    path = Path(option).expanduser()
    if path.is_dir():
        folder = path.resolve()
        choice = BackboneChoice(name=folder.name, folder=snapshot_folder(folder))
    elif option.startswith((".", "~")) or path.is_absolute() or len(path.parts) > 2 or path.is_file():
        raise UsageError(f"{option} is not a folder. Give the folder of a sentence-transformers model, or its name.")
    else:
        choice = BackboneChoice(name=option.removeprefix(_ORGANISATION))
    facts = _facts(choice)
    return choice.model_copy(update={"digest": facts.digest, "width": facts.width})


@functools.lru_cache(maxsize=1)
def load_encoder(choice: BackboneChoice) -> SentenceEncoder:
    """Return the encoder that a run was planned with."""
    changed = MudabenchError(f"The weights of {choice.name} changed after this run was planned. Repeat the command.")
    facts = _facts(choice)
    if facts.digest != choice.digest:
        raise changed

    def convert_again() -> bytes:
        found, content = _converted(choice)
        if found != facts:
            forget(_key(choice))
            raise changed
        return content

    tensors = safetensors.torch.load(cached_bytes(f"{_key(choice)} {facts}", facts.size, convert_again))
    return SentenceEncoder(Architecture.of_tensor(tensors.pop(_ARCHITECTURE)), tensors)


def _facts(choice: BackboneChoice) -> _Facts:
    """Return what the cache knows of a model. If it knows nothing, load the model and keep it."""

    def convert() -> str:
        facts, content = _converted(choice)
        cached_bytes(f"{_key(choice)} {facts}", facts.size, lambda: content)
        return json.dumps(facts)

    return _Facts(*json.loads(cached_text(_key(choice), convert)))


def _key(choice: BackboneChoice) -> str:
    """Return the cache's key for a model's facts. A new version of a library changes it, and so does a changed file."""
    versions = [version_of(library) for library in ("mudabench", "sentence-transformers", "transformers")]
    files = [] if choice.folder is None else [*choice.folder.glob("*"), *choice.folder.glob("[0-9]*/*")]
    stamps = sorted((str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file())
    return f"text encoder {choice.folder or choice.name} {versions} {stamps}"


def _converted(choice: BackboneChoice) -> tuple[_Facts, bytes]:
    """Load a model with the library, and return it as plain data, after checking that this gives its embeddings."""
    model = _library_model(choice)
    try:
        encoder = _as_encoder(model)
        _check_embeddings(encoder, model)
    except Exception as error:  # The library's modules have no error type in common.
        raise UsageError(
            f"{choice.name} cannot be used ({first_line(error)}). A model needs a transformer or static embeddings, "
            "followed only by pooling, dense and normalising layers."
        ) from error
    architecture = encoder.architecture
    tensors = {name: tensor.contiguous().clone() for name, tensor in encoder.weights.items()}
    content = safetensors.torch.save(tensors | {_ARCHITECTURE: architecture.to_tensor()})
    return _Facts(_digest(encoder, choice.name), architecture.width, len(content)), content


def _digest(encoder: SentenceEncoder, name: str) -> str:
    """Return the hash of an encoder's weights, and of whatever else decides its features.

    The libraries add settings from version to version. So that runs keep their ids, not all are hashed.
    """
    architecture = encoder.architecture
    settings = {key: value for key, value in architecture.config.items() if _DECIDING_SETTING.search(key)}
    vocabulary = json.loads(architecture.tokenizer)["model"].get("vocab")
    trial_tokens = [numbers.tolist() for numbers in encoder.tokens(_TRIAL_TEXTS, architecture.most_tokens).numbers]
    digest = hash_weights(encoder.network, name)
    digest.update(architecture.model_dump_json(exclude={"config", "tokenizer"}).encode())
    digest.update(json.dumps([settings, vocabulary, trial_tokens], sort_keys=True).encode())
    return digest.hexdigest()


def _library_model(choice: BackboneChoice) -> Any:
    library = import_extra("sentence_transformers")
    try:
        with torch.random.fork_rng(devices=[]), _without_progress_bars():
            torch.default_generator.manual_seed(0)  # Weights that the files lack must be alike in every process.
            model = library.SentenceTransformer(
                str(choice.folder or choice.name), device="cpu", trust_remote_code=False
            )
    except Exception as error:  # The hub, transformers and safetensors have no error type in common.
        if "trust_remote_code" in str(error):
            raise UsageError(f"{choice.name} comes with code of its own, which mudabench never runs.") from error
        raise UsageError(
            f"The sentence encoder {choice.folder or choice.name} cannot be loaded ({first_line(error)}). Give "
            "--backbone the name of a sentence-transformers model, which is downloaded once, or its folder. "
            "Or use --backbone words, which needs no download."
        ) from error
    return model.float().eval()


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    """Keep transformers from drawing over the command's own display."""
    logging = import_extra("transformers.utils.logging")
    were_shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if were_shown:
            logging.enable_progress_bar()


def _as_encoder(model: Any) -> SentenceEncoder:
    """Describe the library's model, module by module."""
    first, *later = model.children()
    if type(first).__name__ == "StaticEmbedding":
        vocabulary, width = first.embedding.weight.shape
        body = first.embedding
        described = {
            "transformer": None,
            "config": {"vocab_size": vocabulary, "hidden_size": width},
            "pooling": ["mean"],
            "tokenizer": first.tokenizer.to_str(),
            "most_tokens": (first.tokenizer.truncation or {}).get("max_length"),
        }
    elif type(first).__name__ == "Transformer":
        body = first.auto_model
        tokenizer = first.tokenizer.backend_tokenizer
        most_tokens = min(first.max_seq_length or _LONGEST_LIMIT, _LONGEST_LIMIT)
        tokenizer.enable_truncation(most_tokens, direction=first.tokenizer.truncation_side)
        described = {
            "transformer": type(body).__name__,
            "config": safe_config(json.loads(body.config.to_json_string(use_diff=False))),
            "pooling": _pooling_modes(later.pop(0)),
            "tokenizer": tokenizer.to_str(),
            "most_tokens": most_tokens,
            "lower_case": bool(first.do_lower_case),
        }
    else:
        raise ValueError(f"it starts with a module of the type {type(first).__name__}")
    steps = [step for module in later for step in _steps(module)]
    architecture = Architecture(
        **described,
        layers=tuple(layer for layer, _ in steps),
        width=model.encode(list(_TRIAL_TEXTS), show_progress_bar=False).shape[1],
        prompt=model.prompts.get(model.default_prompt_name) or "",
    )
    layers = nn.Sequential(*(module for _, module in steps))
    return SentenceEncoder(architecture, body.state_dict(prefix="body.") | layers.state_dict(prefix="layers."))


def _pooling_modes(pooling: Any) -> list[str]:
    """Return how a pooling module pools. Older versions of the library give that as one string with plus signs."""
    modes = getattr(pooling, "pooling_mode", None) or pooling.get_pooling_mode_str()
    return modes.split("+") if isinstance(modes, str) else list(modes)


def _steps(module: Any) -> list[tuple[Layer, nn.Module]]:
    """Return the layers that a module after the pooling stands for, each with what holds its weights."""
    kind = type(module).__name__
    if kind == "Dense":
        linear = module.linear
        dense = Layer(kind="Linear", sizes=(linear.in_features, linear.out_features), has_bias=linear.bias is not None)
        activation = Layer.model_validate({"kind": type(module.activation_function).__name__})
        return [(dense, linear), (activation, nn.Identity())]
    if kind == "LayerNorm":
        return [(Layer(kind="LayerNorm", sizes=module.norm.normalized_shape), module.norm)]
    if kind == "Normalize":
        return [(Layer(kind="Normalize"), nn.Identity())]
    if kind == "Dropout":
        return []
    raise ValueError(f"it has a module of the type {kind}")


def _check_embeddings(encoder: SentenceEncoder, model: Any) -> None:
    """Refuse an encoder whose embeddings are not those of the library's model."""
    expected = model.encode(list(_TRIAL_TEXTS), batch_size=1, show_progress_bar=False)
    tokens = encoder.tokens(_TRIAL_TEXTS, encoder.architecture.most_tokens)
    found = encoder.embeddings(tokens.numbers, torch.device("cpu"))
    if np.abs(found - expected).max() > _TOLERANCE * np.abs(expected).max():
        raise ValueError("it prepares or pools its texts in a way of its own")
