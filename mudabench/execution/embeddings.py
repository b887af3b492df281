"""A sample of each domain's final features, for t-SNE."""

import numpy as np
import torch
from numpy.typing import NDArray

from mudabench.data.dataset import Domain
from mudabench.data.samples import whole_and_rows
from mudabench.modalities.inputs import Inputs
from mudabench.modalities.pools import Part, Pool
from mudabench.modalities.problem import prediction_batches
from mudabench.store.arrays import Embeddings
from mudabench.training.trainer import Trainer

_ROWS_PER_DOMAIN = 500


def sample_embeddings(trainer: Trainer, inputs: Inputs, domains: list[Domain]) -> Embeddings:
    """Return the embeddings of each domain's first rows, which are a random sample since a hash orders the rows."""
    features = []
    positions = []
    labels: list[NDArray[np.int64]] = []
    for position, domain in enumerate(domains):
        split = domain.train
        rows = np.arange(min(len(split.samples), _ROWS_PER_DOMAIN))
        whole, places = whole_and_rows(split.samples)
        array = trainer.problem.domain_inputs[domain.name].prediction_array(whole)
        pool = Pool([Part(array, places[rows])], inputs.device, resident=False)
        batches = prediction_batches(pool, inputs.view(), inputs.recipe.batch_size)
        with trainer.predicting():
            embedded = torch.cat([trainer.method.embed(x).flatten(1) for x in batches])
        features.append(embedded.float().cpu().numpy())
        positions.append(np.full(len(rows), position))
        labels.append(np.full(len(rows), -1) if split.labels is None else split.labels[rows])
    return Embeddings(
        features=np.concatenate(features), domains=np.concatenate(positions), labels=np.concatenate(labels)
    )
