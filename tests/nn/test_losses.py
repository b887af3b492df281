import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

import formulas
from formulas import array
from mudabench import nn
from mudabench.methods.dan import linear_mmd
from mudabench.methods.dctn.method import confusion_loss
from mudabench.methods.dctn.released import squared_confusion_loss, squared_domain_loss
from mudabench.methods.m3sda import moment_distance
from mudabench.methods.mcc import class_confusion
from mudabench.methods.rtn import fused_mmd
from mudabench.nn.heads import class_ownership
from mudabench.nn.schedules import anneal


@st.composite
def batches(draw):
    """Two batches of unequal size."""
    random, width = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(2, 6))
    scale = draw(st.sampled_from([0.1, 1, 3]))
    return [torch.tensor(scale * random.standard_normal((draw(st.integers(2, 7)), width)) + i) for i in range(2)]


def test_mmd_has_its_worked_value():
    value = nn.mmd(torch.tensor([[0.0, 0], [1, 0]]), torch.tensor([[0.0, 1], [2, 2]]))
    assert value.item() == pytest.approx(3.148315, abs=1e-5)


@given(batches())
def test_discrepancies_match_their_formulas(pair):
    a, b = map(array, pair)
    assert nn.mmd(*pair).item() == pytest.approx(formulas.mmd(a, b))
    assert nn.mmd(*(rows.float() + 100 for rows in pair)).item() == pytest.approx(formulas.mmd(a, b), rel=2e-3)
    assert nn.coral(*pair).item() == pytest.approx(formulas.coral(a, b))
    assert linear_mmd(*pair).item() == pytest.approx(np.linalg.norm(a.mean(0) - b.mean(0)) ** 2)


@given(batches())
def test_mmd_has_the_gradient_of_its_formula_at_a_fixed_bandwidth(pair):
    a, b = map(array, pair)
    bandwidth, random = formulas.mean_squared_distance(np.concatenate([a, b])), np.random.default_rng(0)
    da, db = (1e-6 * random.standard_normal(rows.shape) for rows in (a, b))
    change = (formulas.mmd(a + da, b + db, bandwidth) - formulas.mmd(a - da, b - db, bandwidth)) / 2
    ga, gb = torch.autograd.grad(3 * nn.mmd(*(rows.requires_grad_() for rows in pair)), pair)
    assert np.sum(array(ga) * da) + np.sum(array(gb) * db) == pytest.approx(3 * change, rel=1e-4, abs=1e-13)


@pytest.mark.parametrize("loss", [nn.mmd, nn.coral, moment_distance])
def test_identical_features_give_zero_and_a_finite_gradient(loss):
    rows = torch.full((9, 4), 0.75, requires_grad=True)
    value = loss(rows[:4], rows[4:])
    assert value.item() == pytest.approx(0, abs=1e-5)
    assert torch.autograd.grad(value, rows)[0].isfinite().all()


@pytest.mark.parametrize("loss", [nn.mmd, nn.coral])
def test_discrepancies_stay_in_fp32_under_autocast(loss):
    a, b = torch.randn(2, 16, 32, generator=torch.manual_seed(0)).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        value = loss(a, b)
    assert value.dtype == torch.float32
    assert value == loss(a.float(), b.float())


@given(batches())
def test_domain_losses_match_their_formulas(pair):
    s, t = (rows[:, 0] for rows in pair)
    ds, dt = expit(array(s)), expit(array(t))
    confusion = sum(np.mean(-np.log(d) / 2 - np.log(1 - d) / 2) for d in (ds, dt))
    assert nn.binary_loss(s, t).item() == pytest.approx(-np.log(ds).mean() - np.log(1 - dt).mean())
    assert confusion_loss(s, t).item() == pytest.approx(confusion)
    undecided = confusion_loss(torch.zeros_like(s), torch.zeros_like(t)).item()
    assert confusion_loss(s, t).item() > undecided == pytest.approx(2 * np.log(2))
    assert squared_domain_loss(s, t).item() == pytest.approx(np.mean(array(s) ** 2) + np.mean((array(t) - 1) ** 2))
    assert squared_confusion_loss(s, t).item() == pytest.approx(sum(np.mean((array(u) - 0.5) ** 2) / 2 for u in (s, t)))


@given(batches())
def test_losses_on_predictions_match_their_formulas(pair):
    logits = pair[0]
    p, q = softmax(array(logits), axis=1), softmax(-array(logits), axis=1)
    tensors, mask = (torch.tensor(p), torch.tensor(q)), torch.arange(p.shape[1]) > 0
    assert array(nn.entropy(logits)) == pytest.approx(formulas.entropy(p))
    assert nn.disagreement(*tensors).item() == pytest.approx(np.abs(p - q).mean())
    assert nn.disagreement(*tensors, mask, power=2).item() == pytest.approx(((p - q)[:, 1:] ** 2).mean())
    assert nn.disagreement(*tensors, mask & False).item() == 0

    y = softmax(array(logits) / 2.5, axis=1)
    weights = 1 + np.exp(-formulas.entropy(y))
    c = y.T @ np.diag(len(y) * weights / weights.sum()) @ y
    c /= c.sum(axis=1, keepdims=True)
    assert class_confusion(logits, 2.5).item() == pytest.approx((c.sum() - np.trace(c)) / len(c))


@given(batches())
def test_moment_distance_and_fused_mmd_match_their_formulas(pair):
    a, b = map(array, pair)
    gaps = [
        np.linalg.norm(u.mean(0) - v.mean(0)) + np.linalg.norm(u.var(0, ddof=1) - v.var(0, ddof=1))
        for u, v in ((a, b), (a, 2 * a), (b, 2 * a))
    ]
    assert moment_distance(*pair, 2 * pair[0]).item() == pytest.approx(np.mean(gaps) / 2)
    z = torch.cat(pair)
    g = z.flip(1).sin()
    outer = np.array([np.outer(u, v).ravel() for u, v in zip(array(z), array(g), strict=True)])
    assert fused_mmd(z, g, len(a)).item() == pytest.approx(formulas.mmd(outer[: len(a)], outer[len(a) :]))


@pytest.mark.parametrize("owned", [[range(5)] * 3, [range(4), range(1, 5)], [range(3), range(3, 5)]])
def test_the_target_operator_matches_equation_2(owned):
    random = np.random.default_rng(0)
    heads, scores = random.random((len(owned), 6, 5)), random.random((len(owned), 6))
    combined = nn.combine_heads(torch.tensor(heads), class_ownership(owned, 5), torch.tensor(scores))
    assert array(combined.probabilities) == pytest.approx(formulas.target_operator(heads, scores, owned))


def test_gradient_reversal_changes_only_the_gradient():
    x = torch.tensor([1.5, -2.0], requires_grad=True)
    y = nn.reverse_gradient(x, torch.tensor(0.25))
    assert torch.equal(y, x)
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [-0.25, -0.25]


def test_schedules():
    progress = np.linspace(0, 1, 7)
    assert array(nn.ramp(torch.tensor(progress))) == pytest.approx(formulas.ramp(progress))
    assert (anneal(0), anneal(1)) == pytest.approx((1, 0.1656), abs=1e-4)


def test_reestimating_batch_norm_forgets_the_past_and_restores_the_layer():
    layer, x = torch.nn.BatchNorm1d(3).eval(), torch.randn(4, 10, 3, generator=torch.manual_seed(0))
    layer.running_mean += 50
    nn.reestimate_batch_norm(layer, x)
    torch.testing.assert_close(layer.running_mean, x.mean(dim=(0, 1)))
    assert (layer.momentum, layer.training) == (0.1, False)
