// Layer normalisation of (rows, CHANNELS), with float32 weights.
//
// torch gives each row a block of threads, which mostly idles on rows as short as a pixel's
// channels. Here one thread holds a row in registers.

#include "storage.cuh"

// The kernel's one argument, as `kernels.py` packs it.
struct Norm {
    const Row<CHANNELS>* tokens;
    const float *weight, *bias;
    Row<CHANNELS>* normed;
    Index rows;
};

// Grid: (rows, 1, 1).
extern "C" __global__ void layer_norm(const Norm norm) {
    const Index index = (Index)blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= norm.rows) return;
    Row<CHANNELS> row = norm.tokens[index];
    float mean = 0.0f, variance = 0.0f;
#pragma unroll
    for (int c = 0; c < CHANNELS; ++c) mean += row[c];
    mean *= 1.0f / CHANNELS;
#pragma unroll
    for (int c = 0; c < CHANNELS; ++c) variance += (row[c] - mean) * (row[c] - mean);
    const float scale = 1.0f / sqrtf(variance * (1.0f / CHANNELS) + (float)EPSILON);
#pragma unroll
    for (int c = 0; c < CHANNELS; ++c)
        row.values[c] = stored((row[c] - mean) * scale * norm.weight[c] + norm.bias[c]);
    norm.normed[index] = row;
}
