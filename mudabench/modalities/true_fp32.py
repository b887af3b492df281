"""Keeping fp32 arithmetic in fp32, whatever torch's defaults and the caller's settings are."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def true_fp32() -> Iterator[None]:
    """Do fp32 arithmetic at full precision within this context.

    By default cuDNN rounds the inputs of an fp32 convolution to TF32's 10 bits, and a caller may allow more.
    """
    backends: Any = torch.backends
    cudnn = backends.cudnn
    mkldnn = backends.mkldnn
    operations = (backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn)
    before = {operation: operation.fp32_precision for operation in operations}
    cudnn.allow_tf32 = False  # The older switch must agree with the newer ones, or `cudnn.flags` raises.
    for operation in operations:
        operation.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.allow_tf32 = before[cudnn.conv] == "tf32"
        for operation, precision in before.items():
            operation.fp32_precision = precision
