"""Convolves a small image on the GPU with the given cuDNN, and checks every number.

Exits with 77, which repack reports as skipped, where there is no GPU.
"""

import ctypes
import sys
from ctypes import byref, c_float, c_int, c_size_t, c_void_p

SIDE, KERNEL = 8, 3
OUT = SIDE - KERNEL + 1
NCHW = FLOAT32 = IMPLICIT_GEMM = 0
CROSS_CORRELATION = 1
SKIPPED = 77


def call(library: ctypes.CDLL, name: str, *arguments: object) -> None:
    if status := getattr(library, name)(*arguments):
        sys.exit(f"{name} failed with status {status}")


def open_gpu() -> ctypes.CDLL | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    device, context = c_int(), c_void_p()
    if driver.cuInit(0) or driver.cuDeviceGet(byref(device), 0):
        return None
    call(driver, "cuDevicePrimaryCtxRetain", byref(context), device)
    call(driver, "cuCtxSetCurrent", context)
    return driver


def upload(driver: ctypes.CDLL, values: list[float]) -> c_void_p:
    host, address = (c_float * len(values))(*values), c_void_p()
    size = c_size_t(ctypes.sizeof(host))
    call(driver, "cuMemAlloc_v2", byref(address), size)
    call(driver, "cuMemcpyHtoD_v2", address, host, size)
    return address


def convolve(driver: ctypes.CDLL, cudnn: ctypes.CDLL, image: list[float], weights: list[float]) -> list[float]:
    def create(kind: str) -> c_void_p:
        made = c_void_p()
        call(cudnn, f"cudnnCreate{kind}", byref(made))
        return made

    handle, source, target = create(""), create("TensorDescriptor"), create("TensorDescriptor")
    kernel, convolution = create("FilterDescriptor"), create("ConvolutionDescriptor")
    call(cudnn, "cudnnSetTensor4dDescriptor", source, NCHW, FLOAT32, 1, 1, SIDE, SIDE)
    call(cudnn, "cudnnSetTensor4dDescriptor", target, NCHW, FLOAT32, 1, 1, OUT, OUT)
    call(cudnn, "cudnnSetFilter4dDescriptor", kernel, FLOAT32, NCHW, 1, 1, KERNEL, KERNEL)
    call(cudnn, "cudnnSetConvolution2dDescriptor", convolution, 0, 0, 1, 1, 1, 1, CROSS_CORRELATION, FLOAT32)
    result, host = upload(driver, [0.0] * OUT * OUT), (c_float * (OUT * OUT))()
    inputs = (byref(c_float(1)), source, upload(driver, image), kernel, upload(driver, weights))
    method = (convolution, IMPLICIT_GEMM, None, c_size_t(0))
    call(cudnn, "cudnnConvolutionForward", handle, *inputs, *method, byref(c_float(0)), target, result)
    call(driver, "cuMemcpyDtoH_v2", host, result, c_size_t(ctypes.sizeof(host)))
    return list(host)


def main() -> int:
    driver = open_gpu()
    if driver is None:
        print("skipped: there is no GPU for the convolution")
        return SKIPPED
    # Small whole numbers are exact in every precision that cuDNN may choose.
    image = [float(index * 7 % 11 - 5) for index in range(SIDE * SIDE)]
    weights = [float(index - 3) for index in range(KERNEL * KERNEL)]
    taps = [(row, column) for row in range(KERNEL) for column in range(KERNEL)]
    expected = [
        sum(image[(y + row) * SIDE + x + column] * weights[row * KERNEL + column] for row, column in taps)
        for y in range(OUT)
        for x in range(OUT)
    ]
    cudnn = ctypes.CDLL(sys.argv[1])
    actual = convolve(driver, cudnn, image, weights)
    if actual != expected:
        print(f"expected {expected}\nactual   {actual}")
        return 1
    print(f"cuDNN {cudnn.cudnnGetVersion()} computed all {len(actual)} values correctly")
    return 0


if __name__ == "__main__":
    sys.exit(main())
