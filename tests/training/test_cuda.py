import pytest
import torch

import mudabench
from making import stored_predictions
from mudabench.interface.registry import registered_methods
from mudabench.training.checkpoint import restore_checkpoint, save_checkpoint
from trainers import small_trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA device")

METHODS = {entry.name: entry.method for entry in registered_methods()}
DEEP = [name for name, method in METHODS.items() if issubclass(method, mudabench.DeepMethod)]
SHALLOW = [name for name in METHODS if name not in DEEP]
TWO = [range(3), range(1, 4)]


def on_cuda(name, steps=12, **options):
    return small_trainer(name, TWO, track="full", steps=steps, device="cuda", options=options)


@pytest.mark.parametrize("name", DEEP)
def test_a_method_learns_digits_in_bf16(name):
    runs = mudabench.run(protocol="multi-source", method=name, target="optdigits", seed=0, device="cuda", quiet=True)
    assert set(runs.precision) == {"bf16"}
    # Without adaptation, the published runs on a CPU score only 24 to 44 on this task. Chance is 10.
    assert runs.accuracy.min() > (15 if name == "source-only" else 40)


@pytest.mark.parametrize("name", SHALLOW)
def test_a_shallow_method_runs_beside_a_gpu(name):
    method, task = METHODS[name], {"target": "optdigits", "seed": 0, "device": "cuda", "quiet": True}
    runs = mudabench.run(protocol=method.protocols[-1], track=method.tracks[0], method=name, **task)
    assert set(runs.status) == {"done"}


@pytest.mark.parametrize("name", DEEP)
def test_a_step_never_waits_for_the_gpu(name):
    trainer, start = on_cuda(name, steps=100, precision="bf16"), 0
    for phase in trainer.phases:
        trainer.enter_phase_at(start)
        trainer.history.steps = start
        torch.cuda.set_sync_debug_mode("error")
        try:
            trainer.step()
        finally:
            torch.cuda.set_sync_debug_mode("default")
        start += phase.steps
    assert trainer.history.updates >= len(trainer.phases)


def test_a_run_resumes(tmp_path):
    unbroken, resumed = on_cuda("dctn"), on_cuda("dctn")
    unbroken.train(lambda: save_checkpoint(unbroken, tmp_path / str(unbroken.history.steps)))
    restore_checkpoint(resumed, tmp_path / "10")
    resumed.train()
    torch.testing.assert_close(resumed.method.state_dict(), unbroken.method.state_dict(), rtol=1e-2, atol=1e-2)


def test_workers_share_the_gpus(features, results):
    mudabench.run(protocol="multi-source", method="mfsan", dataset=features, steps=10, workers=2, device="cuda")
    assert len(stored_predictions(results)) == 9


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mfsan", "mfsan-released"])
def test_the_ramp_and_the_rate_change_under_graph_replay(name):
    eager, compiled = (small_trainer(name, TWO, device="cuda", options={"compile": on}) for on in (False, True))
    eager.train()
    compiled.train()
    assert compiled.execution == "compiled"
    torch.testing.assert_close(compiled.method.state_dict(), eager.method.state_dict(), rtol=1e-2, atol=1e-3)
