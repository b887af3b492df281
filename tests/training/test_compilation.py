from functools import partial

import pytest
import torch
from torch._dynamo.utils import counters

from mudabench.interface.base import DeepMethod
from mudabench.interface.registry import registered_methods
from mudabench.interface.schedule import Batch, Phase, SourceBatch, Update
from mudabench.methods.dan import DAN
from mudabench.nn import mmd
from mudabench.training.compilation import call_compiled, loss_keys
from mudabench.training.devices import autocast
from mudabench.training.trainer import Trainer
from trainers import halfway_batch, small_trainer

TWO = [range(3), range(1, 4)]
DEEP = {entry.name: entry.method for entry in registered_methods() if issubclass(entry.method, DeepMethod)}


def trained(name, classes, compile):
    trainer = small_trainer(name, classes, steps=12, options={"compile": compile})
    trainer.train()
    return trainer


@pytest.mark.slow
@pytest.mark.parametrize(("name", "classes"), [("revgrad", [range(4)]), ("mfsan", TWO)])
def test_compiled_training_matches_eager_and_the_next_run_reuses_the_graphs(name, classes):
    """The ramp and the rate change at every step, so a graph that had frozen either would end elsewhere."""
    eager, compiled = trained(name, classes, False), trained(name, classes, True)
    assert compiled.execution == "compiled"
    torch.testing.assert_close(compiled.method.state_dict(), eager.method.state_dict(), rtol=1e-3, atol=1e-4)
    graphs = counters["stats"]["unique_graphs"]
    assert graphs > 0
    assert trained(name, classes, True).execution == "compiled"
    assert counters["stats"]["unique_graphs"] == graphs


@pytest.mark.slow
@pytest.mark.parametrize("name", DEEP)
def test_every_method_compiled_trains_as_it_does_eagerly(name):
    """Dynamo decides which graph a call gets, so the slow generation of kernels is left out."""
    classes, track = TWO if DEEP[name].multi_source or name == "mcd" else [range(4)], DEEP[name].tracks[-1]
    eager = small_trainer(name, classes, track=track, steps=20)
    eager.train()
    compiled = small_trainer(name, classes, track=track, steps=20, options={"compile": True})
    with torch.compiler.set_stance(force_backend="eager"):
        compiled.train()
    assert compiled.execution == "compiled"
    assert compiled.history.losses.keys() == eager.history.losses.keys()
    torch.testing.assert_close(compiled.method.state_dict(), eager.method.state_dict(), rtol=1e-3, atol=1e-4)


class Holder:
    def __init__(self, loss):
        self.held = loss

    def loss(self, batch):
        return self.held(batch)


def call_first(losses, batch):
    return losses[0](batch)


@pytest.mark.slow
@pytest.mark.parametrize(
    "wrap",
    [
        lambda loss: loss,
        partial,
        lambda loss: partial(call_first, [loss]),
        lambda loss: lambda batch: loss(batch),
        lambda loss: Holder(loss).loss,
    ],
    ids=["bare", "partial", "argument", "closure", "object"],
)
def test_a_models_second_loss_does_not_replay_its_first(wrap):
    class TwoLosses(DAN):
        def first(self, batch):
            return {"first": self.embed(batch.source.x).mean()}

        def second(self, batch):
            return {"second": self.embed(batch.source.x).std()}

        def phases(self):
            return [Phase(steps=2, updates=[Update(loss=wrap(loss)) for loss in (self.first, self.second)])]

    small = small_trainer("dan")
    trainer = Trainer(TwoLosses, DAN.Config(), small.problem, small.recipe, seed=0, compile=True)
    with torch.compiler.set_stance(force_backend="eager"):
        trainer.train()
    assert (trainer.execution, set(trainer.history.losses)) == ("compiled", {"first", "second"})


def test_the_rounds_of_a_schedule_share_their_graphs():
    trainer = small_trainer("dctn", TWO, steps=100, rounds=8)
    keys = loss_keys(type(trainer.method), trainer.method, trainer.phases)
    assert len(trainer.phases) > 8
    assert len(set(keys.values())) == 4  # pre-training, discriminators, extractor and classification


@pytest.mark.slow
def test_compiled_under_bf16_the_gradient_of_mmd_stays_in_fp32():
    x = torch.randn(16, 8, generator=torch.Generator().manual_seed(0)).requires_grad_()
    batch = Batch(sources=(SourceBatch(x=x, y=torch.zeros(16)),), target_batch=None, progress=torch.tensor(0.5))
    with torch.autocast("cpu", torch.bfloat16):
        terms = call_compiled(lambda batch: {"mmd": mmd(*batch.source.x.chunk(2))}, batch, "mmd")
    found, expected = (torch.autograd.grad(loss, x) for loss in (terms["mmd"], mmd(*x.chunk(2))))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-7)


@pytest.mark.slow
def test_a_loss_that_cannot_be_captured_runs_eagerly_and_says_so(monkeypatch):
    measure = DAN.discrepancy
    monkeypatch.setattr(DAN, "discrepancy", lambda self, a, b: measure(self, a, b) * (1 if a.sum() > 0 else 2))
    eager, fallen = trained("dan", [range(4)], False), trained("dan", [range(4)], True)
    assert fallen.execution.startswith("eager: ")
    torch.testing.assert_close(fallen.method.state_dict(), eager.method.state_dict())


@pytest.mark.parametrize(
    ("name", "classes"),
    [*((name, [range(4)]) for name in ("dan", "ddc", "revgrad", "cdan", "rtn", "drcn", "mcc", "mcd"))]
    + [(name, [range(4)]) for name in ("shot", "aad", "fixmatch", "iwdan", "iwcdan", "mdd", "ovanet")]
    + [
        (name, TWO)
        for name in ("d-coral", "mfsan", "mfsan-released", "dctn", "dctn-released", "m3sda", "mdan", "decision", "dael")
    ]
    + [(name, TWO) for name in ("codats", "v-rex")],
)
def test_bf16_training_stays_close_to_fp32(name, classes):
    """The CPU's autocast stands in for CUDA's, and finds an operation that mixes the two types.

    Each term is compared alone, from the same weights: in a sum, a small adaptation term would hide behind the rest.
    """
    trainer = small_trainer(name, classes, track="full", steps=12, options={"precision": "bf16"})
    types, convolution = set(), next(m for m in trainer.method.modules() if isinstance(m, torch.nn.Conv2d))
    with convolution.register_forward_hook(lambda _layer, _x, output: types.add(output.dtype)):
        trainer.train()
    assert types == {torch.bfloat16}

    compared = set()
    for update in {update.loss: update for phase in trainer.phases for update in phase.updates}.values():
        batch, terms = halfway_batch(trainer, update), {}
        for precision in ("fp32", "bf16"):
            torch.manual_seed(0)
            with autocast(trainer.problem.device, precision):
                terms[precision] = {
                    (term, place): number
                    for term, value in update.loss(batch).items()
                    for place, number in enumerate(getattr(value, "value", value).flatten().tolist())
                }
        assert terms["bf16"] == pytest.approx(terms["fp32"], rel=0.05)
        compared |= {term for term, _ in terms["bf16"]}
    history = trainer.history
    assert compared == {*history.minimised_curves(), *(name for name, _, _ in history.logged_curves())}
