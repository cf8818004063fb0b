"""Operations of torch, through its own kernels and NVIDIA's libraries."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.distributed as distributed
import torch.nn.functional as functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from operation import Operations, mostly_zeros, positive_definite, values

REAL = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
PRECISE = ["float32", "float64", "complex64", "complex128"]


def to_bytes(result: Any) -> Iterator[bytes]:
    for tensor in result if isinstance(result, tuple | list) else [result]:
        dense = tensor.detach().to_dense().cpu().resolve_conj().contiguous()
        yield dense.flatten().view(torch.uint8).numpy().tobytes()


def wait_for(_: object) -> None:
    torch.cuda.synchronize()


def on_gpu(array: Any, dtype: Any = None) -> Any:
    return torch.from_numpy(array).to(dtype).cuda()


def tensor(dtype: Any, *shape: int) -> Any:
    return on_gpu(values(*shape), dtype)


def with_gradients(function: Callable[..., Any], *inputs: Any) -> list[Any]:
    leaves = [each.detach().requires_grad_() for each in inputs]
    result = function(*leaves)
    return [result, *torch.autograd.grad(result, leaves, result.detach())]


def products() -> Operations:
    for dtype in REAL:
        for rows, inner, columns in [(2048, 2048, 2048), (333, 777, 129), (1, 4096, 4096), (64, 16384, 64)]:
            a, b = tensor(dtype, rows, inner), tensor(dtype, inner, columns)
            yield f"cuBLAS mm {dtype} {rows}x{inner}x{columns}", partial(with_gradients, torch.mm, a, b)
        yield f"cuBLAS bmm {dtype}", partial(torch.bmm, tensor(dtype, 32, 100, 64), tensor(dtype, 32, 64, 72))
        inputs = tensor(dtype, 512, 1024), tensor(dtype, 768, 1024), tensor(dtype, 768)
        yield f"cuBLASLt linear {dtype}", partial(with_gradients, functional.linear, *inputs)
        yield f"cuBLAS dot {dtype}", partial(torch.dot, tensor(dtype, 100_000), tensor(dtype, 100_000))
    for name in PRECISE[2:]:
        square = on_gpu(values(512, 512, dtype=name))
        yield f"cuBLAS mm {name}", partial(torch.mm, square, square)
    integers = on_gpu(values(1024, 1024) * 20, torch.int8)
    yield "cuBLASLt int8", partial(torch._int_mm, integers, integers.t())
    eighths, one = tensor(torch.float8_e4m3fn, 1024, 1024), on_gpu(values(1))
    yield "cuBLASLt fp8", partial(torch._scaled_mm, eighths, eighths.t(), one, one, out_dtype=torch.bfloat16)
    torch.backends.cuda.matmul.allow_tf32 = True
    square = tensor(torch.float32, 2048, 2048)
    yield "cuBLAS mm tf32", partial(torch.mm, square, square)
    torch.backends.cuda.matmul.allow_tf32 = False


def convolutions() -> Operations:
    forms = {
        "3x3": (partial(functional.conv2d, padding=1), (16, 64, 56, 56), (64, 64, 3, 3)),
        "1x1": (functional.conv2d, (16, 256, 28, 28), (128, 256, 1, 1)),
        "7x7 strided": (partial(functional.conv2d, stride=2), (8, 3, 224, 224), (64, 3, 7, 7)),
        "grouped": (partial(functional.conv2d, groups=8), (8, 64, 28, 28), (64, 8, 3, 3)),
        "depthwise": (partial(functional.conv2d, groups=96), (8, 96, 28, 28), (96, 1, 5, 5)),
        "dilated": (partial(functional.conv2d, dilation=2), (8, 32, 33, 33), (48, 32, 3, 3)),
        "transposed": (partial(functional.conv_transpose2d, stride=2), (8, 32, 16, 16), (32, 16, 4, 4)),
        "1d": (functional.conv1d, (8, 80, 1000), (128, 80, 5)),
        "3d": (functional.conv3d, (2, 16, 16, 32, 32), (32, 16, 3, 3, 3)),
    }
    for dtype in REAL:
        for name, (function, image_shape, filter_shape) in forms.items():
            inputs = [tensor(dtype, *image_shape), on_gpu(values(*filter_shape) / 32, dtype)]
            yield f"cuDNN conv {name} {dtype}", partial(with_gradients, function, *inputs)
            if len(image_shape) == 4:
                last = [each.cpu().contiguous(memory_format=torch.channels_last).cuda() for each in inputs]
                yield f"cuDNN conv {name} {dtype} NHWC", partial(with_gradients, function, *last)


def attend(backend: Any, query: Any) -> Any:
    with sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(query, query, query, is_causal=True)


def recur(layer_type: Any, dtype: Any) -> list[Any]:
    torch.manual_seed(0)
    layer = layer_type(128, 256, 2, bidirectional=True).to(dtype).cuda()
    return with_gradients(lambda sequence: layer(sequence)[0], tensor(dtype, 20, 16, 128))


def layers() -> Operations:
    for dtype in REAL[:2]:
        query = tensor(dtype, 4, 8, 512, 64)
        for backend in ["FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION", "MATH"]:
            yield f"attention {backend} {dtype}", partial(attend, getattr(SDPBackend, backend), query)
    for dtype in [torch.float16, torch.float32]:
        for layer_type in [torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN]:
            yield f"cuDNN {layer_type.__name__} {dtype}", partial(recur, layer_type, dtype)
        image, scale = tensor(dtype, 16, 64, 28, 28), tensor(torch.float32, 64)
        functions = {
            "cuDNN batch_norm": lambda x, scale=scale: functional.batch_norm(x, None, None, scale, scale, True),
            "layer_norm": partial(functional.layer_norm, normalized_shape=[28, 28]),
            "group_norm": partial(functional.group_norm, num_groups=8),
            "softmax": partial(functional.softmax, dim=1),
            "gelu": functional.gelu,
            "max_pool": partial(functional.max_pool2d, kernel_size=2),
        }
        for name, function in functions.items():
            yield f"{name} {dtype}", partial(with_gradients, function, image)
        yield f"sort {dtype}", partial(torch.sort, image, stable=True)
        yield f"topk {dtype}", partial(torch.topk, image, 5)
        yield f"sum {dtype}", partial(torch.sum, image, (0, 2))


def linear_algebra() -> Operations:
    linalg = torch.linalg
    for dtype in PRECISE:
        matrix = on_gpu(positive_definite(200, dtype))
        batch = on_gpu(values(16, 24, 24, dtype=dtype))
        for name in ["cholesky", "eigh", "svd", "qr", "lu_factor", "inv", "slogdet", "matrix_exp"]:
            scaled = on_gpu(positive_definite(200, dtype) / 800) if name == "matrix_exp" else matrix
            yield f"cuSOLVER {name} {dtype}", partial(getattr(linalg, name), scaled)
        for name in ["svd", "inv", "qr"]:
            yield f"cuSOLVER batched {name} {dtype}", partial(getattr(linalg, name), batch)
        yield f"cuBLAS triangular solve {dtype}", partial(linalg.solve_triangular, matrix, matrix, upper=True)

        sparse = torch.from_numpy(mostly_zeros(1000, dtype)).to_sparse_csr().cuda()
        yield f"cuSPARSE spmm {dtype}", partial(torch.mm, sparse, on_gpu(values(1000, 64, dtype=dtype)))
        yield f"cuSPARSE spmv {dtype}", partial(torch.mv, sparse, on_gpu(values(1000, dtype=dtype)))
        yield f"cuSPARSE spgemm {dtype}", partial(torch.mm, sparse, sparse)
        for shape in [(64, 4096), (100, 1000), (7, 1009), (32, 48, 64)]:
            transform = torch.fft.fftn if dtype.startswith("complex") else torch.fft.rfftn
            yield f"cuFFT {dtype} {shape}", partial(transform, on_gpu(values(*shape, dtype=dtype)))
    two_of_four = on_gpu(values(512, 128, 4).clip(0.1) * [1, 0, 1, 0], torch.float16).view(512, 512)
    yield "cuSPARSELt", lambda: torch._cslt_sparse_mm(torch._cslt_compress(two_of_four), two_of_four)


def draw(name: str) -> Any:
    torch.manual_seed(1)
    return getattr(torch.empty(1_000_000, device="cuda"), name)()


def collectives() -> Operations:
    """One rank sends to itself with NCCL's kernels. Sums cross GPUs only where there are several."""
    data = tensor(torch.float32, 1 << 20)

    def collect(name: str) -> Any:
        if not distributed.is_initialized():
            distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
        result = data.clone()
        if name == "all_to_all":
            distributed.all_to_all([result], [data * 2])
        else:
            distributed.all_reduce(result, distributed._make_nccl_premul_sum(0.5))
        return result

    def sum_over_gpus() -> list[Any]:
        parts = [data.to(f"cuda:{number}", copy=True) for number in range(torch.cuda.device_count())]
        torch.cuda.nccl.all_reduce(parts)
        return parts

    for name in ["all_to_all", "scaled all_reduce"]:
        yield f"NCCL {name}", partial(collect, name)
    if torch.cuda.device_count() > 1:
        yield "NCCL all_reduce over every GPU", sum_over_gpus
    if distributed.is_initialized():
        distributed.destroy_process_group()


def operations() -> Operations:
    torch.backends.cudnn.deterministic = True
    for group in [products, convolutions, layers, linear_algebra, collectives]:
        yield from group()
    for name in ["uniform_", "normal_", "exponential_"]:
        yield f"random {name}", partial(draw, name)
