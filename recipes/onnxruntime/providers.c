/* Lists the execution providers. With an argument, also makes ONNX Runtime load the CUDA one. */
#include <onnxruntime_c_api.h>
#include <stdio.h>

#define CHECK(call) \
    for (OrtStatus *status = (call); status;) return fprintf(stderr, "%s\n", api->GetErrorMessage(status)), 1

int main(int count, char **arguments) {
    const OrtApi *api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    char **names;
    int length;
    CHECK(api->GetAvailableProviders(&names, &length));
    for (int index = 0; index < length; index++) puts(names[index]);
    if (count > 1) {
        OrtEnv *environment;
        OrtSessionOptions *session;
        OrtCUDAProviderOptionsV2 *cuda;
        CHECK(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, arguments[1], &environment));
        CHECK(api->CreateSessionOptions(&session));
        CHECK(api->CreateCUDAProviderOptions(&cuda));
        CHECK(api->SessionOptionsAppendExecutionProvider_CUDA_V2(session, cuda));
        puts("the CUDA provider is loaded");
        api->ReleaseCUDAProviderOptions(cuda);
        api->ReleaseSessionOptions(session);
        api->ReleaseEnv(environment);
    }
    return 0;
}
