"""The papers' formulas in float64 NumPy, written the slow and literal way."""

import numpy as np
from scipy import stats
from scipy.special import softmax


def array(tensor):
    return tensor.detach().double().numpy()


def mmd(a, b, bandwidth=None):
    rows = np.concatenate([a, b])
    bandwidth = bandwidth or mean_squared_distance(rows)

    def mean_kernel(us, vs):
        return np.mean(
            [sum(np.exp(-np.sum((u - v) ** 2) / (2.0**q * bandwidth)) for q in range(-2, 3)) for u in us for v in vs]
        )

    return mean_kernel(a, a) + mean_kernel(b, b) - 2 * mean_kernel(a, b)


def mean_squared_distance(rows):
    return sum(np.sum((u - v) ** 2) for u in rows for v in rows) / (len(rows) ** 2 - len(rows))


def coral(a, b):
    return np.sum((np.cov(a.T) - np.cov(b.T)) ** 2) / (4 * a.shape[1] ** 2)


def cross_entropy(logits, labels):
    return -np.mean([np.log(softmax(row)[label]) for row, label in zip(logits, labels, strict=True)])


def entropy(probabilities):
    return -np.sum(probabilities * np.log(probabilities), axis=-1)


def ramp(progress):
    return 2 / (1 + np.exp(-10 * progress)) - 1


def target_operator(heads, scores, owned):
    _, images, classes = heads.shape
    result = np.zeros((images, classes))
    for i in range(images):
        for c in range(classes):
            owners = [j for j, own in enumerate(owned) if c in own]
            result[i, c] = sum(scores[j, i] * heads[j, i, c] for j in owners) / sum(scores[j, i] for j in owners)
    return result


def per_task_test(*rows):
    """For tasks × seeds accuracies of two rows, or the paired differences of one: gain, standard error and df."""
    rows = [np.asarray(row, float) for row in rows]
    terms = [(task.var(ddof=1) / len(task) / len(row) ** 2, len(task) - 1) for row in rows for task in row]
    variance = sum(term for term, _ in terms)
    gain = rows[0].mean() - sum(row.mean() for row in rows[1:])
    return gain, np.sqrt(variance), variance**2 / sum(term**2 / freedom for term, freedom in terms)


def per_task_p(*rows):
    gain, error, freedom = per_task_test(*rows)
    return 2 * stats.t.sf(abs(gain) / error, freedom)
