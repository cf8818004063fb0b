"""Operations of JAX that XLA hands to NVIDIA's libraries."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.experimental import sparse

from operation import Operation, Operations, mostly_zeros, positive_definite, values


def to_bytes(result: Any) -> Iterator[bytes]:
    for array in jax.tree.leaves(result):
        yield np.asarray(array).tobytes()


def wait_for(result: Any) -> None:
    jax.block_until_ready(result)


def compiled(function: Callable[..., Any], *inputs: Any) -> Operation:
    return partial(jax.jit(function), *jax.device_put(inputs, jax.devices("gpu")[0]))


def convolve(image: Any, weights: Any) -> Any:
    result, backward = jax.vjp(lambda x, w: jax.lax.conv(x, w, (1, 1), "SAME"), image, weights)
    return result, backward(result)[0]


def attend(query: Any) -> Any:
    return jax.nn.dot_product_attention(query, query, query, is_causal=True, implementation="cudnn")


def multiply_sparse(rows: Any, vector: Any) -> Any:
    return sparse.CSR(rows, shape=(len(vector), len(vector))) @ vector


def operations() -> Operations:
    jax.config.update("jax_enable_x64", True)
    for dtype in ["float16", "bfloat16", "float32", "float64"]:
        for shape in [(1024, 1024), (16, 96, 96)]:
            yield f"cuBLAS matmul {dtype} {shape}", compiled(lambda a: a @ a, values(*shape, dtype=dtype))
        inputs = values(8, 32, 28, 28, dtype=dtype), (values(64, 32, 3, 3) / 32).astype(dtype)
        yield f"cuDNN conv {dtype}", compiled(convolve, *inputs)
    yield "cuDNN attention", compiled(attend, values(2, 256, 8, 64, dtype="bfloat16"))
    for dtype in ["float32", "float64", "complex64"]:
        matrix = positive_definite(128, dtype)
        for name in ["cholesky", "eigh", "svd", "qr", "inv"]:
            yield f"cuSOLVER {name} {dtype}", compiled(getattr(jnp.linalg, name), matrix)
        yield f"cuFFT {dtype}", compiled(jnp.fft.fft2, values(8, 300, 256, dtype=dtype))
        rows = scipy.sparse.csr_array(mostly_zeros(128, dtype))
        yield f"cuSPARSE spmv {dtype}", compiled(multiply_sparse, (rows.data, rows.indices, rows.indptr), matrix[0])
    band = values(256)
    diagonals = np.r_[0, band[1:]].astype("float32"), band + 20, np.r_[band[1:], 0].astype("float32")
    yield "cuSPARSE tridiagonal", compiled(jax.lax.linalg.tridiagonal_solve, *diagonals, values(256, 4))
    yield "sort", compiled(jnp.sort, values(1 << 20))
    yield "random normal", compiled(lambda seed: jax.random.normal(jax.random.key(seed), (1 << 20,)), 1)
