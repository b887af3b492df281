"""Scaled rows that take no memory until they are asked for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mudabench.data.dataset import SampleArray


class MappedRows:
    """A stand-in for a float32 array that a function makes of another, such as by scaling. It maps only rows taken."""

    dtype = np.dtype(np.float32)

    def __init__(self, array: SampleArray, mapping: Callable[[NDArray[Any]], NDArray[np.float32]]) -> None:
        self._array = array
        self._mapping = mapping
        self.shape = array.shape

    def __getitem__(self, rows: Any) -> NDArray[np.float32]:
        return self._mapping(self._array[rows])
