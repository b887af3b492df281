"""OVANet against its paper's formulas, written out sample by sample."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mudabench
from mudabench.methods.ovanet import OVANet, one_against_all_loss, open_entropy
from trainers import small_trainer


def chances_of_in(logits):
    """For each sample and class. A head's outputs are (out, in)."""
    return [[torch.sigmoid(inside - outside) for outside, inside in sample.T] for sample in logits.double()]


def log(p):
    return (p + 1e-8).log()


def papers_source_loss(logits, labels):
    total = 0
    for p, y in zip(chances_of_in(logits), labels.tolist(), strict=True):
        total -= log(p[y])
        if rivals := p[:y] + p[y + 1 :]:
            total -= log(1 - max(rivals))
    return total / (2 * len(labels))


def papers_entropy(logits):
    entropies = [-p * log(p) - (1 - p) * log(1 - p) for sample in chances_of_in(logits) for p in sample]
    return sum(entropies) / len(entropies)


def assert_same(found, expected, inputs):
    assert found.item() == pytest.approx(expected.item(), rel=1e-4, abs=1e-6)
    ours, theirs = (
        torch.autograd.grad(loss, inputs, retain_graph=True, materialize_grads=True) for loss in (found, expected)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-5)


@given(st.integers(0, 2**32), st.integers(1, 6), st.integers(1, 5), st.sampled_from([0.1, 1, 8]))
def test_the_losses_on_logits(seed, images, classes, scale):
    random = np.random.default_rng(seed)
    logits = torch.tensor(scale * random.standard_normal((images, 2, classes)), requires_grad=True)
    labels = torch.tensor(random.integers(classes, size=images))
    assert_same(one_against_all_loss(logits, labels), papers_source_loss(logits, labels), [logits])
    assert_same(open_entropy(logits), papers_entropy(logits), [logits])


def test_the_whole_loss():
    trainer = small_trainer("ovanet", weight=0.3)
    method, batch = trainer.method, trainer.draw(trainer.phases[0].updates[0])
    source, target = (method.backbone(part.x).pooled for part in (batch.source, batch.target))
    outside, inside = method.open_heads.weight.chunk(2)
    on_source, on_target = (torch.stack([z @ outside.T, z @ inside.T], dim=1) for z in (source, target))
    closed = -(source @ method.head.weight.T).log_softmax(dim=1)[range(len(source)), batch.source.y].mean()
    expected = closed + papers_source_loss(on_source, batch.source.y) + 0.3 * papers_entropy(on_target)
    assert_same(sum(method.loss(batch).values()), expected, list(method.parameters()))


def test_the_open_heads_learn_and_keep_unit_length():
    trainer = small_trainer("ovanet")
    weight = trainer.method.open_heads.weight
    start, lengths = weight.detach().clone(), [weight.detach().norm(dim=1)]
    trainer.train(lambda: lengths.append(weight.detach().norm(dim=1)))
    torch.testing.assert_close(torch.stack(lengths), torch.ones(21, 8))
    assert (weight != start).any(dim=1).all()


def test_a_sample_is_unknown_if_the_head_of_its_own_class_rejects_it():
    trainer = small_trainer("ovanet")
    method, x = trainer.method, 3 * torch.randn(200, 10, generator=torch.Generator().manual_seed(0))
    with trainer.predicting():
        classes, chances = method.predict(x).argmax(dim=1), chances_of_in(method.open_logits(method.embed(x)))
        expected = [bool(p[c] < 0.5) for p, c in zip(chances, classes, strict=True)]
        assert method.is_unknown(x).tolist() == expected
    assert set(expected) == {False, True}


@pytest.mark.parametrize("protocol", ["source-combine", "multi-source"])
def test_a_run_with_unknown_classes_takes_its_answer(features, monkeypatch, protocol):
    """Of the target's 50 rows, 12 are of the last class."""
    monkeypatch.setattr(OVANet, "is_unknown", lambda self, x, own=OVANet.is_unknown: own(self, x) | True)
    task = {"dataset": features, "target": "c", "unknown": 1, "seed": 0, "steps": 2, "quiet": True}
    assert set(mudabench.run(protocol=protocol, method="ovanet", **task).accuracy) == {24}
