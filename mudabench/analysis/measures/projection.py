"""The projection of stored features onto two dimensions, by t-SNE."""

import numpy as np
from numpy.typing import NDArray

from mudabench.store.arrays import Embeddings

_ROWS_PER_DOMAIN = 250  # t-SNE takes seconds, and a report may hold dozens


def project(embeddings: Embeddings) -> tuple[NDArray[np.integer], NDArray[np.floating]]:
    """Project some rows of each domain. Return the positions of those rows, and their points in the plane."""
    from sklearn.manifold import TSNE  # slow to import

    domains = embeddings.domains
    kept = np.concatenate([np.flatnonzero(domains == domain)[:_ROWS_PER_DOMAIN] for domain in np.unique(domains)])
    features = embeddings.features[kept]
    if min(features.shape) < 2 or not np.ptp(features, axis=0).any():  # collapsed onto one point
        return kept, np.zeros((len(kept), 2))
    tsne = TSNE(perplexity=min(30, (len(kept) - 1) / 3), max_iter=500, random_state=0)
    return kept, tsne.fit_transform(features)
