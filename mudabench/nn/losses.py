"""Discrepancies between batches of features or predictions. Rows are samples."""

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
    """Run a loss, whose first argument is a tensor, outside autocast: bf16 cannot hold a difference of moments."""

    def widen(value: Any) -> Any:
        return value.float() if isinstance(value, Tensor) and value.dtype == torch.bfloat16 else value

    @functools.wraps(loss)
    def precise(*args: Any, **kwargs: Any) -> Tensor:
        first = args[0] if args else next(iter(kwargs.values()))
        if first.is_meta or not torch.is_autocast_enabled(first.device.type):
            return loss(*args, **kwargs)
        with torch.autocast(first.device.type, enabled=False):
            return loss(*map(widen, args), **{name: widen(value) for name, value in kwargs.items()})

    return cast(_LossFunction, precise)


@in_float32
def mmd(source: Tensor, target: Tensor) -> Tensor:
    """The biased squared MMD: mean k(S,S) + mean k(T,T) − 2 mean k(S,T).

    k(u,v) = Σ_{q=−2..2} exp(−‖u−v‖² / (2^q b)), where b is the mean squared distance between distinct rows of both
    batches and carries no gradient. The batches may differ in size.
    """
    rows = torch.cat([source, target])
    rows = rows - rows.detach().mean(dim=0)  # distances are unchanged, and less is lost when the Gram terms cancel
    return mmd_from_gram(rows @ rows.T, len(source))


@in_float32
def mmd_from_gram(gram: Tensor, source_rows: int) -> Tensor:
    """`mmd`, given the inner products of all rows, of which the first `source_rows` are the source's."""
    value: Tensor = _KernelMMD.apply(gram, source_rows)
    return value


class _KernelMMD(torch.autograd.Function):
    """The gradient is written out: on batches this small, autograd's twenty nodes cost more than the arithmetic."""

    @staticmethod
    def forward(ctx: Any, gram: Tensor, source_rows: int) -> Tensor:
        rows, norms = len(gram), gram.diagonal()
        distances = torch.add(norms[:, None] + norms, gram, alpha=-2).view(1, -1)
        bandwidth = (distances.sum() / (rows * rows - rows)).clamp_min_(_SMALLEST_BANDWIDTH)
        rates = torch.arange(-2, 3, dtype=gram.dtype, device=gram.device).exp2_() / -bandwidth  # MPS has no logspace
        signs = gram.new_full((rows,), -1 / (rows - source_rows))
        signs[:source_rows].fill_(1 / source_rows)
        terms = (rates[:, None] * distances).exp_().mul_(signs.outer(signs).view(-1))
        ctx.save_for_backward((rates @ terms).view(rows, rows))  # the derivative by each distance
        return terms.sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (slopes,) = ctx.saved_tensors
        return (slopes.sum(dim=1).diag() - slopes) * (2 * gradient), None


@in_float32
def coral(source: Tensor, target: Tensor) -> Tensor:
    """‖Cov(S) − Cov(T)‖²_F / (4d²), with covariances over the batch divided by its size less one."""

    def covariance(rows: Tensor) -> Tensor:
        centred = rows - rows.mean(dim=0)
        return centred.T @ centred / (len(rows) - 1)

    return (covariance(source) - covariance(target)).square().mean() / 4


def disagreement(first: Tensor, second: Tensor, classes: Tensor | None = None, *, power: int = 1) -> Tensor:
    """The mean over samples and classes of |P − Q|^power.

    `classes` is a boolean mask of the classes that count. With none of them the result is 0.
    """
    gaps = (first - second).abs() if power == 1 else (first - second).abs().pow(power)
    if classes is None:
        return gaps.mean()
    return (gaps.mean(dim=0) * classes).sum() / classes.sum().clamp_min(1)


def entropy(logits: Tensor) -> Tensor:
    """−Σ_c p_c ln p_c of each row's softmax."""
    log_probabilities = logits.log_softmax(dim=-1)
    return -(log_probabilities.exp() * log_probabilities).sum(dim=-1)


def smoothed_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """CE against 0.9 · onehot(y) + 0.1 / K."""
    return cross_entropy(logits, labels, label_smoothing=0.1)


@in_float32
def information_loss(logits: Tensor) -> Tensor:
    """mean_i H(P_i) − H(mean_i P_i): least when each prediction is sure, and all classes are predicted alike."""
    pooled = logits.log_softmax(dim=-1).logsumexp(dim=0)  # logits whose softmax is mean_i P_i, with no ln 0
    return entropy(logits).mean() - entropy(pooled)
