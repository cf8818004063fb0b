#include <cudnn_version.h>
#include <stdio.h>

/* cudnn.h would need the CUDA headers, which no conda-forge package has for CUDA 11. */
size_t cudnnGetVersion(void);

int main(void) {
    printf("%zu\n", cudnnGetVersion());
    return cudnnGetVersion() != CUDNN_VERSION;
}
