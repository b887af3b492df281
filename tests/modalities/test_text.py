"""Texts on both tracks: `words`, sentence encoders, saved models and `adapt`."""

import json
import logging
import shutil
import subprocess
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import mudabench
from data_making import reviews
from making import cli, mentions
from mudabench.core.errors import MudabenchError
from mudabench.data.in_memory import name_or_data
from mudabench.data.load import load_dataset
from mudabench.interface.base import DeepMethod
from mudabench.interface.registry import registered_methods
from mudabench.modalities.choices import choose_backbone, choose_recipe, make_inputs
from mudabench.modalities.text.encoder import Architecture, SentenceNetwork
from mudabench.modalities.text.library import load_encoder
from mudabench.modalities.text.tokens import TokenView, padded
from mudabench.modalities.text.words import word_counts, word_tokens

QUICK = {"protocol": "source-combine", "target": "new", "seed": 0, "device": "cpu", "quiet": True}
CLEAR = ["a poor and broken thing", "a great and lovely thing"]


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviews")
    for site in ("north", "south", "new"):
        frame = reviews(site, 40).rename(columns={"text": "review"})
        frame.assign(id=[f"{site}-{row}" for row in frame.index]).to_csv(folder / f"{site}.csv", index=False)
    return folder


def run(dataset, method="source-only", **options):
    """Run a method, and return its saved model's folder."""
    runs = mudabench.run(dataset=dataset, method=method, save_model=True, **QUICK | options)
    assert set(runs.status) == {"done"}, set(runs.error)
    [folder] = Path("results/runs").glob("*/")
    return folder


def frozen_features(texts, backbone):
    """Return the texts in the order of the data set, and the features that a method gets for them."""
    dataset = load_dataset(name_or_data({"a": texts, "b": (CLEAR, [0, 1])}))
    choice = choose_backbone(dataset.modality, "frozen", backbone, dataset.name)
    inputs = make_inputs("frozen", choose_recipe(dataset.modality, "frozen", {}, choice), choice, torch.device("cpu"))
    samples = dataset.domains[0].train.samples
    return list(samples.array()), inputs.prediction_array(samples)


def assert_predicts_as_stored(folder, sites):
    stored = mudabench.predict(folder)
    again = mudabench.predict(folder, sites / "new.csv")
    pd.testing.assert_frame_equal(again.drop(columns="confidence"), stored.drop(columns="confidence"))
    np.testing.assert_allclose(again.confidence, stored.confidence, atol=1e-3)


def test_words_counts_words_and_pairs():
    words = ["not", "good", ",", "not", "good", "at", "all", "很", "好"]
    expected = np.log1p(sorted(Counter([*words, *pairwise(words)]).values()))
    [features] = word_counts(word_tokens(["Not good, NOT good  at all 很好"], None).numbers)
    np.testing.assert_allclose(np.sort(features[features > 0]), expected / np.linalg.norm(expected), rtol=1e-6)


def test_a_word_keeps_its_vowel_signs():
    assert [len(words) for words in word_tokens(["यह किताब अच्छी है।", "நல்ல புத்தகம்"], None).numbers] == [5, 2]


def test_the_strong_view_drops_a_fifth_of_the_inner_tokens():
    lengths = [1, 2, *[52] * 100]
    rows = torch.from_numpy(padded([np.arange(1, length + 1) for length in lengths], 60))
    strong = TokenView().strong(rows, torch.arange(len(rows)), np.random.default_rng(0))
    for row, length in zip(strong.tolist(), lengths, strict=True):
        kept = sorted(set(row) - {0})
        assert row == kept + [0] * (60 - len(kept))
        assert (kept[0], kept[-1]) == (1, length)
    assert 1 - ((strong[2:] > 0).sum() - 200) / 5000 == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(("track", "method"), [("frozen", "source-only"), ("full", "fixmatch")])
def test_a_model_of_words_learns_and_answers_new_strings(sites, track, method):
    settings = {"lr": 0.01, "batch_size": 16}
    folder = run(sites, method, backbone="words", track=track, steps=16, settings=settings)
    assert_predicts_as_stored(folder, sites)
    model = mudabench.load_model(folder)
    for given in (CLEAR, np.array(CLEAR), pd.Series(CLEAR), pd.DataFrame({"review": CLEAR, "stars": 1})):
        assert list(model.predict(given).predicted) == ["bad", "good"]
    for given in (CLEAR[1], np.array(CLEAR[1]), pd.Series({"id": "a", "review": CLEAR[1], "label": "bad"})):
        assert list(model.predict(given).predicted) == ["good"]
    assert model.predict(CLEAR).confidence.min() > 0.8  # as it is only once batch norm knows the features' scale

    Path("lines.csv").write_text("\n".join(CLEAR))
    for given, fact in [
        ("new.csv", "Path"),
        (["fine", " "], "sample 1"),
        (pd.DataFrame({"review": ["fine", None, "good"]}), "sample 1"),
        (Path("lines.csv"), "review"),
        (Path("absent.csv"), "exist"),
    ]:
        with pytest.raises(MudabenchError) as refusal:
            model.predict(given)
        assert mentions(str(refusal.value), fact)


def test_cut_texts_are_counted_from_the_cache_and_among_new_ones(tmp_path, caplog):
    for site in ("north", "new"):
        frame = reviews(site)
        frame.loc[[3, 8], "text"] += f" {site}" * 300
        frame.to_csv(tmp_path / f"{site}.csv", index=False)
    for _ in range(2):
        caplog.clear()
        shutil.rmtree("results", ignore_errors=True)
        folder = run(tmp_path, "drcn", backbone="words", track="full", steps=2)
        assert mentions(caplog.text, "2 of 24", "256", "north.csv:03", "north.csv:08")
    mudabench.load_model(folder).predict(["so long " * 200, *CLEAR])
    assert mentions(caplog.text, "1 of 3", "256")


@pytest.mark.usefixtures("own_registry")
@pytest.mark.parametrize("track", ["frozen", "full"])
def test_a_plugin_backbone_gets_the_tokens_of_words(sites, track):
    Path("bag.py").write_text(
        "from torch import nn\n"
        "from mudabench import register\n"
        "from mudabench.nn import Backbone, Features\n"
        "@register('bag')\n"
        "class Bag(Backbone):\n"
        "    modality = 'text'\n"
        f"    pretrained = {track == 'frozen'}\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.vectors = nn.EmbeddingBag(32768, 4, padding_idx=0)\n"
        "    def forward(self, x):\n"
        "        return Features.of(self.vectors(x))\n"
    )
    assert_predicts_as_stored(run(sites, backbone="bag", plugins=["bag.py"], steps=2), sites)


def test_without_the_library_the_message_says_what_to_do(sites, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    result = cli("run", "--dataset", sites, "--protocol", "source-combine", "--method", "dan", "--backbone", "unseen")
    assert mentions(result.stderr, "pip install sentence-transformers", "--backbone words")


def test_the_contact_sheet_draws_each_class_and_domain(sites):
    mudabench.check_data(sites, contact_sheet="sheet.png")
    has_ink = np.array(Image.open("sheet.png").convert("L"))[24:, 170:] < 100
    assert all(cell.any() for row in np.array_split(has_ink, 2) for cell in np.array_split(row, 3, axis=1))


@pytest.mark.slow
def test_adapt_learns_from_a_sheet_and_shows_texts_as_text():
    new = reviews("new", 60)
    data = {site: (list(reviews(site).text), reviews(site).label) for site in ("north", "south")}
    data["new"] = [f"{text} <b>" for text in new.text]
    mudabench.adapt(data, "out", backbone="words", quiet=True)
    [file] = Path("out").glob("label*.csv")
    sheet = pd.read_csv(file)
    sheet.assign(label=[new.label[int(path.partition(":")[2])] for path in sheet.path]).to_csv(file, index=False)

    adapted = mudabench.adapt(data, "out", backbone="words", labels=file, quiet=True)

    assert list(adapted.predictions.predicted) == list(new.label)
    assert list(mudabench.load_model("out/model.safetensors").predict(CLEAR).predicted) == ["bad", "good"]
    page = Path("out/report.html").read_text()
    assert any(f"{text} &lt;b&gt;" in page for text in new.text)


def tiny_model(folder, pooling="mean"):
    """Save an untrained sentence-transformers model, and return it."""
    import tokenizers
    import transformers
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    torch.manual_seed(0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(" ".join(reviews("north").text).split()))]
    tokenizer = transformers.BertTokenizer(vocab={word: number for number, word in enumerate(words)})
    if pooling == "static":
        plain = tokenizers.Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        parts = [modules.StaticEmbedding(plain, embedding_dim=8)]
    else:
        sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
        sizes["initializer_range"] = 0.5  # With the usual 0.02, attention to the padding would hardly show.
        transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **sizes)).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        parts = [modules.Transformer(str(folder), max_seq_length=14), modules.Pooling(8, pooling)]
    parts += [modules.Dense(8, 6), modules.LayerNorm(6), modules.Normalize()]
    model = SentenceTransformer(modules=parts, prompts={"it": "it is "}, default_prompt_name="it", device="cpu")
    model.save(str(folder), create_model_card=False)
    return model


@pytest.mark.slow
@pytest.mark.parametrize(
    "pooling", ["mean", "cls", "max", "weightedmean", "lasttoken", "mean_sqrt_len_tokens", "static"]
)
def test_features_equal_the_librarys(tmp_path, pooling):
    model = tiny_model(tmp_path / "model", pooling)
    texts, features = frozen_features([*reviews("new").text, "LATE", "LATE", "very " * 30], tmp_path / "model")
    np.testing.assert_allclose(features, model.encode(texts), atol=1e-5)


@pytest.mark.slow
def test_a_folders_weights_decide_the_runs_id(sites, tmp_path):
    model = tiny_model(tmp_path / "model")
    first = run(sites, "logistic", backbone=tmp_path / "model")
    assert str(tmp_path / "model") in json.loads((first / "run.json").read_text())["description"]["command"]
    with torch.no_grad():
        model[2].linear.bias += 1
    model.save(str(tmp_path / "model"), create_model_card=False)
    mudabench.run(dataset=sites, method="logistic", backbone=tmp_path / "model", **QUICK)
    assert len(list(Path("results/runs").glob("*/"))) == 2


@pytest.mark.slow
def test_every_deep_method_fine_tunes_an_encoder(sites, tmp_path):
    tiny_model(tmp_path / "model")
    options = {"backbone": tmp_path / "model", "track": "full", "steps": 2, "precision": "bf16"}
    for entry in registered_methods():
        if issubclass(entry.method, DeepMethod) and "full" in entry.method.tracks:
            chosen = QUICK | options | {"protocol": entry.method.protocols[0], "settings": {"batch_size": 8}}
            runs = mudabench.run(dataset=sites, method=entry.name, **chosen)
            assert set(runs.status) == {"done"}, (entry.name, set(runs.error))


@pytest.mark.slow
@pytest.mark.parametrize("track", ["frozen", "full"])
def test_a_saved_model_needs_neither_its_encoders_folder_nor_the_cache(sites, tmp_path, monkeypatch, track):
    tiny_model(tmp_path / "model")
    folder = run(sites, "dan", backbone=tmp_path / "model", track=track, steps=2, precision="fp32")
    shutil.rmtree(tmp_path / "model")
    load_encoder.cache_clear()
    monkeypatch.setenv("MUDABENCH_CACHE", str(tmp_path / "empty"))
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert_predicts_as_stored(folder, sites)
    assert not (tmp_path / "empty").exists()


@pytest.mark.slow
def test_an_architecture_can_name_no_code():
    config = {"vocab_size": 9, "hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
    plain = {"pooling": ["mean"], "layers": [], "width": 4, "tokenizer": "", "most_tokens": 8}
    with_kernel = config | {"attn_implementation": "some/kernel", "_attn_implementation": "some/kernel"}
    network = SentenceNetwork(Architecture(transformer="BertModel", config=with_kernel, **plain))
    assert network.body.config._attn_implementation in ("sdpa", "eager")
    for name in ("AutoModel", "CLIPModel"):
        with pytest.raises(ValueError, match=name):
            SentenceNetwork(Architecture(transformer=name, config=config, **plain))


@pytest.mark.slow
def test_minilm_gives_the_librarys_features_and_is_imported_once(sites, caplog):
    from sentence_transformers import SentenceTransformer

    given = [*reviews("new").text, "Ça va?\r\n很好 🙂", "so long " * 200]
    with caplog.at_level(logging.WARNING):
        texts, features = frozen_features(given, "sentence-transformers/all-MiniLM-L6-v2")
    np.testing.assert_allclose(features, SentenceTransformer("all-MiniLM-L6-v2").encode(texts), atol=1e-5)
    assert mentions(caplog.text, "all-MiniLM-L6-v2", "1 of 26", "256")

    folder = run(sites, "logistic")
    assert list(mudabench.load_model(folder).predict(CLEAR).predicted) == ["bad", "good"]
    program = (
        "import sys, mudabench\n"
        f"mudabench.run(dataset={str(sites)!r}, method='source-only', steps=2, save_model=True, **{QUICK!r})\n"
        f"mudabench.adapt({str(sites)!r}, 'out', target='new', quiet=True)\n"
        "assert not {'sentence_transformers', 'transformers'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
