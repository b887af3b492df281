"""`mfsan-released` against the arithmetic of its authors' code, and in reports."""

import copy
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

import mudabench
from trainers import small_trainer


def five_kernel_mmd(source, target):
    rows, half = torch.cat([source, target]), len(source)
    distances = (rows[:, None] - rows[None]).square().sum(dim=2)
    bandwidth = distances.detach().sum() / (len(rows) * (len(rows) - 1))
    kernel = sum(torch.exp(-distances / (bandwidth * 2.0**power)) for power in range(-2, 3))
    return kernel[:half, :half].mean() + kernel[half:, half:].mean() - 2 * kernel[:half, half:].mean()


def test_it_trains_as_a_loop_that_makes_a_new_optimiser_for_each_iteration():
    iterations = 4
    trainer = small_trainer("mfsan-released", [range(4)] * 2, steps=2 * iterations)
    model, recipe, batches, draw = copy.deepcopy(trainer.method), trainer.recipe, [], trainer.draw
    trainer.draw = lambda update: batches.append(draw(update)) or batches[-1]
    trainer.train()

    for i in range(iterations):
        rate = recipe.lr / (1 + 10 * i / iterations) ** 0.75
        weight = 2 / (1 + math.exp(-10 * (i + 1) / iterations)) - 1
        optimizer = torch.optim.SGD(model.parameters(), rate, momentum=0.9, weight_decay=5e-4)
        for j, batch in enumerate(batches[2 * i : 2 * i + 2]):
            source, target = model.backbone(batch.source.x).map, model.backbone(batch.target.x).map
            targets = [neck(target) for neck in model.necks]
            source = model.necks[j](source)
            first, second = (head(rows).softmax(dim=1) for head, rows in zip(model.heads.layers, targets, strict=True))
            adaptation = five_kernel_mmd(source, targets[j]) + (first - second).abs().mean()
            optimizer.zero_grad()
            (cross_entropy(model.heads.layers[j](source), batch.source.y) + weight * adaptation).backward()
            optimizer.step()
    torch.testing.assert_close(trainer.method.state_dict(), model.state_dict(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("name", "mean", "sd"), [("mfsan", 1, 0), ("mfsan-released", 1 / 2, 12**-0.5)])
def test_only_its_necks_start_with_uniform_scales(name, mean, sd):
    necks = small_trainer(name, [range(4)] * 2).method.necks
    scales = torch.cat([layer.weight for layer in necks.modules() if isinstance(layer, torch.nn.BatchNorm1d)])
    assert (scales.mean().item(), scales.std().item()) == pytest.approx((mean, sd), abs=0.03)


@pytest.fixture
def office(tmp_path):
    folder, random = tmp_path / "office31", np.random.default_rng(0)
    folder.mkdir()
    for domain in ("amazon", "dslr", "webcam"):
        np.savez(folder / domain, x=random.normal(size=(24, 5)), y=np.arange(24) % 3)
    return {"dataset": folder, "protocol": "multi-source", "steps": 6, "seeds": 1, "quiet": True}


def tables():
    mudabench.write_report(format="json", output="report.json")
    return {table["kind"]: table for table in json.loads(Path("report.json").read_bytes())["tables"]}


def test_only_it_takes_the_sources_in_the_order_given_and_two_orders_are_two_rows(office):
    for sources in ("webcam,dslr", "dslr,webcam"):
        mudabench.run(method="mfsan,mfsan-released", sources=sources, target="amazon", **office)
    records = [json.loads(file.read_bytes())["spec"] for file in Path("results/runs").glob("*/run.json")]
    assert sorted((spec["method"]["name"], spec["sources"][0]["name"]) for spec in records) == [
        ("mfsan", "dslr"),
        ("mfsan-released", "dslr"),
        ("mfsan-released", "webcam"),
    ]
    assert {row[1]["text"] for row in tables()["leaderboard"]["rows"]} == {
        "MFSAN",
        "MFSAN (released) (sources 1,2)",
        "MFSAN (released) (sources 2,1)",
    }


def test_a_report_has_it_under_oracle_and_last_beside_the_papers_row(office):
    mudabench.run(method="mfsan", **office)
    assert "reproduction" not in tables()
    runs = mudabench.run(method="mfsan-released", settings={"eval_points": 6}, **office)
    table = tables()["reproduction"]
    differences = ("whole image, whereas these runs have eval_view=crop", "backbone=none")
    assert all(words in json.dumps(table) for words in (*differences, "dslr then webcam (target amazon)"))
    paper, *ours = table["rows"]
    assert [entry["text"] for entry in paper[1:]] == [
        *("oracle", "20,000 steps of 32, 50 evaluations"),
        *("99.5", "98.5", "72.7", "90.2"),
    ]
    for line, rule in zip(ours, ("oracle", "last"), strict=True):
        assert [entry["text"] for entry in line[1:3]] == [rule, "6 steps of 32, 6 evaluations"]
        assert line[-1]["value"] == pytest.approx(runs[runs.selection == rule].accuracy.mean())
