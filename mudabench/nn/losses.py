"""Losses on batches of features or predictions, which have one sample in each row."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import cross_entropy

_LossFunction = TypeVar("_LossFunction", bound=Callable[..., Tensor])

_SMALLEST_BANDWIDTH = 1e-8


def in_float32(loss: _LossFunction) -> _LossFunction:
    """Wrap a loss so that it runs in float32, outside autocast. Its first argument must be a tensor.

    bf16 is too coarse to hold a difference of moments.
    """

    def widen(value: Any) -> Any:
        return value.float() if isinstance(value, Tensor) and value.dtype == torch.bfloat16 else value

    @functools.wraps(loss)
    def precise(*args: Any, **kwargs: Any) -> Tensor:
        first = args[0] if args else next(iter(kwargs.values()))
        if first.is_meta or not torch.is_autocast_enabled(first.device.type):
            return loss(*args, **kwargs)
        with torch.autocast(first.device.type, enabled=False):
            wide_args = [widen(value) for value in args]
            wide_kwargs = {name: widen(value) for name, value in kwargs.items()}
            return loss(*wide_args, **wide_kwargs)

    return cast(_LossFunction, precise)


@in_float32
def mmd(source: Tensor, target: Tensor) -> Tensor:
    """Return the biased squared MMD: mean k(S,S) + mean k(T,T) − 2 mean k(S,T).

    k(u,v) = Σ_{q=−2..2} exp(−‖u−v‖² / (2^q b)), where b is the mean squared distance between distinct rows of both
    batches and carries no gradient. The batches may differ in size.
    """
    rows = torch.cat([source, target])
    # Centring leaves the distances unchanged, and loses less precision when the Gram terms cancel.
    rows = rows - rows.detach().mean(dim=0)
    return mmd_from_gram(rows @ rows.T, len(source))


@in_float32
def mmd_from_gram(gram: Tensor, source_rows: int) -> Tensor:
    """Return `mmd` from the inner products of all rows, of which the first `source_rows` are the source's."""
    value: Tensor = _KernelMMD.apply(gram, source_rows)
    return value


class _KernelMMD(torch.autograd.Function):
    """The multi-kernel MMD of a Gram matrix, with its gradient written out.

    On batches this small, autograd's twenty nodes would cost more than the arithmetic.
    """

    @staticmethod
    def forward(ctx: Any, gram: Tensor, source_rows: int) -> Tensor:
        rows = len(gram)
        norms = gram.diagonal()
        distances = torch.add(norms[:, None] + norms, gram, alpha=-2).view(1, -1)
        bandwidth = (distances.sum() / (rows * rows - rows)).clamp_min_(_SMALLEST_BANDWIDTH)
        # Each of the five kernels is exp(rate · distance). MPS has no logspace, so the rates come from exp2.
        rates = torch.arange(-2, 3, dtype=gram.dtype, device=gram.device).exp2_() / -bandwidth
        # A pair of rows counts in the MMD by the product of their two entries here.
        signs = gram.new_full((rows,), -1 / (rows - source_rows))
        signs[:source_rows].fill_(1 / source_rows)
        kernels = (rates[:, None] * distances).exp_()
        terms = kernels.mul_(signs.outer(signs).view(-1))
        slopes = (rates @ terms).view(rows, rows)  # the derivative with respect to each distance
        ctx.save_for_backward(slopes)
        return terms.sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (slopes,) = ctx.saved_tensors
        return (slopes.sum(dim=1).diag() - slopes) * (2 * gradient), None


@in_float32
def coral(source: Tensor, target: Tensor) -> Tensor:
    """Return ‖Cov(S) − Cov(T)‖²_F / (4d²) for d features, with the unbiased covariance of each batch."""

    def covariance(rows: Tensor) -> Tensor:
        centred = rows - rows.mean(dim=0)
        return centred.T @ centred / (len(rows) - 1)

    return (covariance(source) - covariance(target)).square().mean() / 4


def disagreement(first: Tensor, second: Tensor, classes: Tensor | None = None, *, power: int = 1) -> Tensor:
    """Return the mean of |first − second|^power over samples and classes.

    `classes` is a boolean mask of the classes that count. If it marks no class, the result is 0.
    """
    differences = (first - second).abs()
    if power != 1:
        differences = differences.pow(power)
    if classes is None:
        return differences.mean()
    return (differences.mean(dim=0) * classes).sum() / classes.sum().clamp_min(1)


def entropy(logits: Tensor) -> Tensor:
    """Return the entropy −Σ_c p_c ln p_c of each row's softmax."""
    log_probabilities = logits.log_softmax(dim=-1)
    return -(log_probabilities.exp() * log_probabilities).sum(dim=-1)


def smoothed_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the cross-entropy against the smoothed labels 0.9 · onehot(y) + 0.1 / K, for K classes."""
    return cross_entropy(logits, labels, label_smoothing=0.1)


@in_float32
def information_loss(logits: Tensor) -> Tensor:
    """Return mean_i H(P_i) − H(mean_i P_i), where P is the softmax and H is entropy.

    It is least when each prediction is confident, and all classes are predicted equally often.
    """
    pooled = logits.log_softmax(dim=-1).logsumexp(dim=0)  # its softmax is mean_i P_i, and this avoids ln 0
    return entropy(logits).mean() - entropy(pooled)
