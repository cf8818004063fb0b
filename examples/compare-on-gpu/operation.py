"""What the frameworks' lists of operations share. Inputs are made on the host, so that every run has the same."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Operation = Callable[[], object]
Operations = Iterator[tuple[str, Operation]]


def values(*shape: int, dtype: str = "float32") -> Any:
    random = np.random.default_rng(shape)
    real = random.standard_normal(shape)
    return (real + 1j * random.standard_normal(shape) if dtype.startswith("complex") else real).astype(dtype)


def positive_definite(size: int, dtype: str) -> Any:
    """Hermitian, with a dominant diagonal. A product would depend on the host's BLAS."""
    matrix = values(size, size, dtype=dtype)
    return matrix + matrix.conj().T + np.eye(size, dtype=dtype) * (4 * size)


def mostly_zeros(size: int, dtype: str) -> Any:
    matrix = values(size, size, dtype=dtype)
    return matrix * (matrix.real > 2) + np.eye(size, dtype=dtype) * 50
