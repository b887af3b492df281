"""Mistakes are caught before training, get a short message, and leave nothing behind."""

import socket

import pytest
import timm

from making import cli, mentions


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--method mfsam", 2, "Did you mean 'mfsan'?"),
        ("--dataset ofice31", 2, "office31"),
        ("--dataset ./nowhere", 2, "nowhere"),
        ("--dataset office31 --data-dir nowhere", 2, "nowhere"),
        ("--target mars", 2, "Choose from: mfeat, optdigits, printed"),
        ("--backbone resnet5000", 2, "Unknown backbone"),
        ("--backbone resnet18=missing.pth", 2, "no weights at missing.pth"),
        ("--set wieght=2", 2, "Did you mean 'weight'?"),
        ("--set weight=-1", 2, "Bad value '-1' for weight"),
        ("--set weight=nan", 2, "Bad value 'nan' for weight"),
        ("--steps 0", 2, "Bad value 0 for steps"),
        ("--seed 1 --seeds 2", 2, "not both"),
        ("--device tpu", 2, "Choose from: cpu"),
        ("--protocol source-combine --method mfsan", 2, "Use --protocol multi-source"),
        ("--protocol source-combine --method tca", 2, "Use --track frozen"),
        ("--protocol single-best --shift overlap", 2, "Use --protocol multi-source"),
        ("--shift disjoint --sources mfeat", 2, "needs two sources or more"),
        ("--label-shift tial", 2, "Choose from: none, tail, half"),
        ("--label-shift dirichlet-0", 2, "ALPHA must lie between"),
        ("--label-shift tail:x", 2, "as in tail:2"),
        ("--search 0", 2, "Bad value 0 for search"),
        ("--set reweight=true --set holdout=0", 2, "holdout cannot be 0"),
        ("--protocol source-combine --method tca --track frozen --set resample=true", 2, "tca is shallow"),
        ("--sources mfeat --target mfeat", 2, "both a source and a target"),
    ],
)
def test_a_mistake(options, status, words, results):
    result = cli("run", "--protocol", "multi-source", "--method", "dan", *options.split())
    assert result.exit_code == status
    assert words in result.stderr
    assert len(result.stderr.splitlines()) <= 3
    assert not results.exists()


def test_weights_that_cannot_be_downloaded(results, monkeypatch):
    def offline(*_, **__):
        raise socket.gaierror("Name or service not known")

    monkeypatch.setattr(timm.models._builder, "load_state_dict_from_hf", offline)
    result = cli("run", "--protocol", "multi-source", "--method", "dan", "--backbone", "resnet10t")
    assert result.exit_code == 1
    assert mentions(result.stderr, "not be downloaded", "Name or service not known")
    assert "--backbone resnet10t.c3_in1k=FILE" in result.stderr
    assert not results.exists()
