/* Calls each of the thirteen libraries, and prints its version. None of the calls needs a GPU. */
#define NVTX_SUPPRESS_V2_DEPRECATION_WARNING
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <cufft.h>
#include <cufile.h>
#include <cupti_version.h>
#include <curand.h>
#include <cusolverDn.h>
#include <cusparse.h>
#include <nvToolsExt.h>
#include <nvrtc.h>
#include <stdio.h>

#define PRINT(name, call) (version = 0, (call) ? printf("%-10s unknown\n", name) : printf("%-10s %d\n", name, version))

int main(void) {
    int version, minor;
    PRINT("cuda", cuDriverGetVersion(&version));
    PRINT("cudart", cudaRuntimeGetVersion(&version));
    PRINT("nvrtc", nvrtcVersion(&version, &minor));
    PRINT("cublas", cublasGetProperty(MAJOR_VERSION, &version));
    printf("%-10s %zu\n", "cublasLt", cublasLtGetVersion());
    PRINT("curand", curandGetVersion(&version));
    printf("%-10s %zu\n", "cudnn", cudnnGetVersion());
    PRINT("cusolver", cusolverGetVersion(&version));
    PRINT("cusparse", cusparseGetProperty(MAJOR_VERSION, &version));
    PRINT("cufft", cufftGetVersion(&version));
    PRINT("cupti", cuptiGetVersion((uint32_t *)&version));
    PRINT("cufile", cuFileGetVersion(&version).err);
    /* NVTX has no call for its version. */
    nvtxMarkA("versions");
    printf("%-10s %d\n", "nvToolsExt", NVTX_VERSION);
    return 0;
}
