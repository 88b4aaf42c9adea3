// The few functions of CUDA, cuBLAS and cuDNN whose answers ONNX Runtime needs in order to go on.
// No kernel runs. Device memory is the host's, and is never touched beyond a few bytes.

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct { long launches, transfers, waits, bytes_held; } counts;

enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2 };
// Up to this, a copy is no tensor but one of ONNX Runtime's tables: 8 bytes for each channel.
enum { SMALL_COPY = 8192 };
enum { MAJOR = 8, MINOR = 9, ATTRIBUTE_MAJOR = 75, ATTRIBUTE_MINOR = 76 };
enum { CUDNN_HEURISTIC_RESULTS = 202, CUDNN_INT64 = 3, CUDNN_INT32 = 23 };
static const size_t MEMORY = (size_t)24 << 30;

#define LAUNCHES(name) int name() { return ++counts.launches, 0; }
#define WAITS(name) int name() { return ++counts.waits, 0; }
#define CREATES(name) int name(void** handle) { return *handle = &counts, 0; }
#define ANSWERS(name, value) int name(int* answer) { return *answer = value, 0; }
#define SAYS(name) const char* name() { return "nothing"; }

LAUNCHES(cudaLaunchKernel) LAUNCHES(__cudaLaunchKernel) LAUNCHES(cudaLaunchKernelExC)
LAUNCHES(cudaMemsetAsync) LAUNCHES(cudaMemcpy2DAsync)
LAUNCHES(cublasGemmEx) LAUNCHES(cublasGemmBatchedEx) LAUNCHES(cublasGemmStridedBatchedEx)
LAUNCHES(cublasSgemm_v2) LAUNCHES(cublasSgemmBatched) LAUNCHES(cublasSgemmStridedBatched)
LAUNCHES(cublasSgeam) LAUNCHES(cublasScopy_v2) LAUNCHES(cublasLtMatmul)
LAUNCHES(cudnnBackendExecute) LAUNCHES(cudnnAddTensor) LAUNCHES(cudnnReduceTensor)
LAUNCHES(cudnnPoolingForward) LAUNCHES(cudnnSoftmaxForward) LAUNCHES(cudnnActivationForward)
LAUNCHES(cudnnBatchNormalizationForwardInference) LAUNCHES(cudnnBatchNormalizationForwardTraining)
WAITS(cudaStreamSynchronize) WAITS(cudaDeviceSynchronize) WAITS(cudaEventSynchronize)
CREATES(cudaStreamCreateWithFlags) CREATES(cudaEventCreateWithFlags) CREATES(cudnnCreate)
CREATES(cublasCreate_v2) CREATES(cublasLtCreate)
ANSWERS(cudaGetDeviceCount, 1) ANSWERS(cudaGetDevice, 0)
ANSWERS(cudaRuntimeGetVersion, 13000) ANSWERS(cudaDriverGetVersion, 13000)
SAYS(cudaGetErrorString) SAYS(cudaGetErrorName) SAYS(cudnnGetErrorString)

void* __cudaRegisterFatBinary() { return &counts; }
size_t cudnnGetVersion() { return 91400; }
int cudaStreamIsCapturing(void* stream, int* status) { return *status = 0, 0; }
int cudaMemGetInfo(size_t* free, size_t* total) { return *free = *total = MEMORY, 0; }
int cudaLaunchHostFunc(void* stream, void (*work)(void*), void* data) { return work(data), 0; }
int cudaMallocHost(void** address, size_t size) { return posix_memalign(address, 256, size); }

int cudaMalloc(void** address, size_t size) {
    const int status = posix_memalign(address, 256, size);
    counts.bytes_held += malloc_usable_size(*address);
    return status;
}

int cudaFree(void* address) {
    counts.bytes_held -= malloc_usable_size(address);
    return free(address), 0;
}

int cudaMemcpy(void* target, const void* source, size_t size, int kind) {
    const int crosses = kind == HOST_TO_DEVICE || kind == DEVICE_TO_HOST;
    if (crosses && size > SMALL_COPY) ++counts.transfers;
    else ++counts.launches;
    if (size <= SMALL_COPY) memmove(target, source, size);  // shapes and tables of pointers
    return 0;
}

int cudaMemcpyAsync(void* target, const void* source, size_t size, int kind) {
    return cudaMemcpy(target, source, size, kind);
}

int cudaDeviceGetAttribute(int* value, int attribute) {
    *value = attribute == ATTRIBUTE_MAJOR ? MAJOR : attribute == ATTRIBUTE_MINOR ? MINOR : 128;
    return 0;
}

// The start of CUDA 13's cudaDeviceProp.
struct Properties {
    char name[256], identifiers[32];
    size_t memory, shared_memory;
    int registers, warp_size;
    size_t pitch;
    int block_threads, block_sides[3], grid_sides[3];
    size_t constant_memory;
    int major, minor;
    size_t texture_alignments[2];
    int processors, other_limits[80];
};

int cudaGetDeviceProperties(struct Properties* properties) {
    *properties = (struct Properties){
        .name = "Empty", .memory = MEMORY, .shared_memory = 49152, .registers = 65536,
        .warp_size = 32, .block_threads = 1024, .block_sides = {1024, 1024, 64},
        .grid_sides = {INT32_MAX, 65535, 65535}, .major = MAJOR, .minor = MINOR, .processors = 128};
    for (int i = 0; i < 80; ++i) properties->other_limits[i] = 1024;
    return 0;
}

#define NEEDS_NO_ROOM(name) \
    int name(void* handle, void* how, void* in, void* out, size_t* size) { return *size = 0, 0; }
NEEDS_NO_ROOM(cudnnGetReductionWorkspaceSize) NEEDS_NO_ROOM(cudnnGetReductionIndicesSize)

int cudnnBackendCreateDescriptor(int kind, void** descriptor) { return *descriptor = &counts, 0; }

// Every convolution has one way to run, with no notes, no knobs and no workspace.
int cudnnBackendGetAttribute(
    void* descriptor, int name, int type, int64_t room, int64_t* count, void* values) {
    if (count) *count = name == CUDNN_HEURISTIC_RESULTS;
    if (type == CUDNN_INT64 && room) *(int64_t*)values = 0;
    if (type == CUDNN_INT32 && room) *(int32_t*)values = 0;
    return 0;
}
