"""Encoding texts beside a plain call of sentence-transformers."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import ONE_THREAD, Figures, python, take_turns

_ENCODER = "all-MiniLM-L6-v2"
_TWEETS = "crisislex-t26"
_TEXTS = 500
_FILLER = "the a this my it was is really quite rather very item order thing service today again"
_MOODS = ("poor awful broken late rude", "great lovely sturdy quick kind")


def reviews(rows: int, seed: int) -> pd.DataFrame:
    """Return made-up reviews of 10 to 46 plain words, which all differ."""
    random = np.random.default_rng(seed)
    labels = random.integers(0, 2, rows)
    texts = []
    for label in labels:
        words = [*random.choice(_FILLER.split(), random.integers(8, 45)), *random.choice(_MOODS[label].split(), 2)]
        texts.append(" ".join(random.permutation(words)))
    return pd.DataFrame({"text": texts, "label": labels})


def _texts_to_encode() -> tuple[pd.DataFrame, str]:
    """Return different texts, and what they are: real tweets if the data folder has them, or else made-up reviews."""
    from mudabench import UsageError
    from mudabench.data.load import locate

    try:
        folder, _ = locate(_TWEETS, None)
    except UsageError:
        return reviews(_TEXTS, 0), "made-up reviews"
    tweets = pd.concat(map(pd.read_csv, sorted(folder.glob("*.csv"))))
    return tweets.drop_duplicates("text").sample(_TEXTS, random_state=0), f"tweets of {_TWEETS}"


def _measure(*arguments: object, cache: Path) -> Figures:
    return python("-m", "benchmarks.text", *arguments, MUDABENCH_CACHE=str(cache), **ONE_THREAD)


def fill_cache(scratch: Path) -> None:
    """Put the model in the cache, as a user's first command does."""
    reviews(2, 0).to_csv(scratch / "two.csv", index=False)
    _measure("mudabench", scratch / "two.csv", cache=scratch / "cache")


def encoding(scratch: Path, rounds: int) -> None:
    """Time the encoding of one table's texts, once the model is loaded, and check that the features are equal."""
    texts, kind = _texts_to_encode()
    texts.to_csv(scratch / "texts.csv", index=False)
    fill_cache(scratch)
    contestants = {
        name: partial(_measure, name, scratch / "texts.csv", cache=scratch / "cache")
        for name in ("sentence-transformers", "mudabench")
    }
    take_turns(f"Encoding {_TEXTS} {kind} with {_ENCODER}, with one thread", contestants, rounds)
    theirs, ours = (np.load(scratch / f"{name}.npy") for name in contestants)
    print(f"  The features differ by at most {np.abs(theirs - ours).max():.1e}.")


def _encode(contestant: str, file: Path) -> Figures:
    """Encode a table's texts, save the features beside it, and return the speed."""
    import torch

    encode: Callable[..., object]
    if contestant == "mudabench":
        from mudabench.modalities.choices import choose_backbone, choose_recipe, make_inputs
        from mudabench.modalities.text.modality import TextModality

        backbone = choose_backbone(TextModality(), "frozen", _ENCODER, "")
        recipe = choose_recipe(TextModality(), "frozen", {}, backbone)
        encode = make_inputs("frozen", recipe, backbone, torch.device("cpu")).feeder()
    else:
        from sentence_transformers import SentenceTransformer

        encode = SentenceTransformer(_ENCODER, device="cpu").encode
    texts = pd.read_csv(file).text.to_numpy(object)
    encode(texts[:2])
    started = time.process_time()
    features = np.asarray(encode(texts))
    seconds = time.process_time() - started
    np.save(file.with_name(f"{contestant}.npy"), features)
    return {"texts/CPU s": len(texts) / seconds, "CPU s to start": started}


if __name__ == "__main__":
    print(json.dumps(_encode(sys.argv[1], Path(sys.argv[2]))))
