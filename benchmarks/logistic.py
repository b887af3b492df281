"""Compare `logistic` with scikit-learn's, whose penalty is chosen by leaving out one source at a time.

python -m benchmarks.logistic DATA_SET [--backbone NAME]
"""

import time
from collections.abc import Sequence
from statistics import fmean

import click
import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mudabench.execution.job import Execution
from mudabench.interface.base import Matrix, SourceFeatures
from mudabench.methods.logistic import Logistic
from mudabench.modalities.pools import Pool
from mudabench.modalities.problem import build_problem, target_of
from mudabench.planning.plan import make_plan
from mudabench.planning.request import Request

_GRID = [1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1, 10, 100]


def scikit_learns_predictions(sources: Sequence[SourceFeatures], target: Matrix) -> Matrix:
    """Predict the target with the C that has the best mean accuracy on held-out sources."""
    x = np.concatenate([source.x for source in sources], dtype=np.float32)
    y = np.concatenate([source.y for source in sources])
    domains = np.repeat(np.arange(len(sources)), [len(source.y) for source in sources])
    accuracies = np.zeros(len(_GRID))
    for number, held_out in enumerate(sources):
        scaler = StandardScaler()
        trained = scaler.fit_transform(x[domains != number])
        model = LogisticRegression(max_iter=10_000, warm_start=True)
        for place, c in enumerate(_GRID):
            model.set_params(C=c).fit(trained, y[domains != number])
            accuracies[place] += model.score(scaler.transform(held_out.x), held_out.y)
    best = make_pipeline(StandardScaler(), LogisticRegression(C=_GRID[accuracies.argmax()], max_iter=10_000))
    return np.asarray(best.fit(x, y).predict(target))


def _whole(pool: Pool) -> Matrix:
    return pool.fetch(np.arange(len(pool))).double().numpy()


@click.command(help=__doc__)
@click.argument("name")
@click.option("--backbone")
def main(name: str, backbone: str | None) -> None:
    cpu = torch.device("cpu")
    options = {"protocol": "multi-source", "method": "logistic", "track": "frozen", "seed": 0}
    plan = make_plan([Request.parse(options | {"dataset": name, "backbone": backbone})], Execution(), cpu)
    figures = []
    for job in plan.jobs:
        dataset = job.load_dataset(plan.datasets)
        problem = build_problem(job.spec, dataset, job.inputs(cpu))
        sources = [SourceFeatures(x=_whole(each.prediction), y=np.asarray(each.labels)) for each in problem.sources]
        target = _whole(problem.scored)
        labels = target_of(job.spec, dataset).scored.labels
        method = Logistic(Logistic.Config(), problem.context)

        started = time.process_time()
        method.fit(sources, target)
        ours = 100 * np.mean(method.predict(target).argmax(axis=1) == labels)
        halfway = time.process_time()
        theirs = 100 * np.mean(scikit_learns_predictions(sources, target) == labels)
        figures.append((ours, halfway - started, theirs, time.process_time() - halfway))
        _print(job.spec.target, figures[-1])
    _print("mean", [fmean(column) for column in zip(*figures, strict=True)])


def _print(task: str, figures: Sequence[float]) -> None:
    click.echo("{}: ours {:.1f} in {:.1f} CPU s, scikit-learn's {:.1f} in {:.1f} CPU s".format(task, *figures))


if __name__ == "__main__":
    main()
