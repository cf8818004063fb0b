"""Operations of CuPy, which calls NVIDIA's libraries most directly."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import cupy
import cupyx.scipy.sparse as sparse
import cupyx.scipy.sparse.linalg as sparse_linalg
from cupy.cuda import curand

from operation import Operations, mostly_zeros, positive_definite, values

GENERATORS = ["XORWOW", "MRG32K3A", "MTGP32", "MT19937", "PHILOX4_32_10"]


def to_bytes(result: Any) -> Iterator[bytes]:
    for array in result if isinstance(result, tuple) else [result]:
        yield (array.toarray() if sparse.issparse(array) else array).get().tobytes()


def wait_for(_: object) -> None:
    cupy.cuda.Device().synchronize()


@cache
def sparse_matrix(dtype: str) -> Any:
    return sparse.csr_matrix(cupy.asarray(mostly_zeros(500, dtype)))


def of_sparse(name: str, dtype: str, dense: Any) -> Any:
    matrix = sparse_matrix(dtype)
    match name:
        case "spmv":
            return matrix @ dense[0]
        case "spmm":
            return matrix @ dense
        case "spgemm":
            return matrix @ matrix
        case "sum":
            return matrix + matrix.T
        case _:
            return sparse_linalg.spsolve_triangular(sparse.tril(matrix, format="csr"), dense[0])


def draw(generator: str, distribution: str) -> Any:
    state = cupy.random.RandomState(1, method=getattr(curand, f"CURAND_RNG_PSEUDO_{generator}"))
    return getattr(state, distribution)(size=1 << 18)


def send_to_itself(data: Any) -> Any:
    from cupy.cuda import nccl

    received, own = cupy.empty_like(data), communicator()
    nccl.groupStart()
    own.send(data.data.ptr, data.size, nccl.NCCL_FLOAT32, 0, 0)
    own.recv(received.data.ptr, data.size, nccl.NCCL_FLOAT32, 0, 0)
    nccl.groupEnd()
    return received


@cache
def communicator() -> Any:
    from cupy.cuda import nccl

    return nccl.NcclCommunicator.initAll([0])[0]


def operations() -> Operations:
    for dtype in ["float32", "float64", "complex64", "complex128"]:
        square, batch = cupy.asarray(values(500, 500, dtype=dtype)), cupy.asarray(values(32, 48, 48, dtype=dtype))
        yield f"cuBLAS matmul {dtype}", partial(cupy.matmul, square, square)
        yield f"cuBLAS batched matmul {dtype}", partial(cupy.matmul, batch, batch)
        yield f"cuBLAS batched inv {dtype}", partial(cupy.linalg.inv, batch)
        matrix = cupy.asarray(positive_definite(160, dtype))
        for name in ["cholesky", "eigh", "svd", "qr", "inv"]:
            yield f"cuSOLVER {name} {dtype}", partial(getattr(cupy.linalg, name), matrix)
        for name in ["fft", "ifft2", "fftn"]:
            yield f"cuFFT {name} {dtype}", partial(getattr(cupy.fft, name), batch)
        for name in ["spmv", "spmm", "spgemm", "sum", "triangular solve"]:
            yield f"cuSPARSE {name} {dtype}", partial(of_sparse, name, dtype, square)
    for generator in GENERATORS:
        for distribution in ["random_sample", "normal", "lognormal"]:
            yield f"cuRAND {generator} {distribution}", partial(draw, generator, distribution)
    data = cupy.asarray(values(1 << 20))
    for name in ["sort", "argsort", "sum", "argmax"]:
        yield f"Thrust or CUB {name}", partial(getattr(cupy, name), data)
    yield "NCCL send and receive", partial(send_to_itself, data)
