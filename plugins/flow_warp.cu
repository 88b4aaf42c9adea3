// warped(p) = image(p + flow(p)), with pixel centres at integers.
//
// image and warped are (N, C, H, W); flow is (N, 2, H, W) float32, (x, y) in pixels.
// TAPS is 1 (nearest, ties to even), 2 (bilinear) or 4 (bicubic). With BORDER 1 a tap outside the
// image takes the nearest pixel; with 0 it is zero. One thread serves every channel of a pixel.

#include "storage.cuh"

// The kernel's one argument, as `kernels.py` packs it.
struct Warp {
    const Stored* image;
    const float* flow;
    Stored* warped;
    Index channels, height, width;
};

// Where one axis is read, and with what weights.
struct Taps {
    int at[TAPS];
    float weight[TAPS];
};

// Keys' cubic convolution with a = -0.75, within one pixel of the sample and beyond it.
__device__ inline float cubic_near(float t) { return (1.25f * t - 2.25f) * t * t + 1.0f; }
__device__ inline float cubic_far(float t) { return ((3.75f - 0.75f * t) * t - 6.0f) * t + 3.0f; }

__device__ inline Taps taps(float position, int size) {
    // Beyond this range every tap is outside, and the conversion to int could overflow.
    const float bounded = fminf(fmaxf(position, -3.0f), size + 2.0f);
    const float base = TAPS == 1 ? rintf(bounded) : floorf(bounded);
    const float t = bounded - base;
    const float cubic[] = {
        cubic_far(1.0f + t), cubic_near(t), cubic_near(1.0f - t), cubic_far(2.0f - t)};
    // NaN if the flow is not finite, so that the fault reaches the caller's check.
    const float fault = position - position;
    Taps result;
#pragma unroll
    for (int i = 0; i < TAPS; ++i) {
        const int wanted = (int)base + i - (TAPS == 4);
        const float weight = TAPS == 4 ? cubic[i] : TAPS == 1 ? 1.0f : i ? t : 1.0f - t;
        result.at[i] = wanted < 0 ? 0 : wanted < size ? wanted : size - 1;
        result.weight[i] = (BORDER || result.at[i] == wanted ? weight : 0.0f) + fault;
    }
    return result;
}

// Grid: (W, H, N).
extern "C" __global__ void flow_warp(const Warp warp) {
    const Index channels = warp.channels, height = warp.height, width = warp.width;
    const Index x = (Index)blockIdx.x * blockDim.x + threadIdx.x;
    const Index y = (Index)blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const Index plane = height * width, pixel = y * width + x;
    const float* flow = warp.flow + blockIdx.z * 2 * plane + pixel;
    const Stored* __restrict__ image = warp.image + blockIdx.z * channels * plane;
    Stored* __restrict__ warped = warp.warped + blockIdx.z * channels * plane + pixel;
    const Taps across = taps(x + flow[0], (int)width), down = taps(y + flow[plane], (int)height);
#pragma unroll(TAPS == 4 ? 1 : 4)
    for (Index channel = 0; channel < channels; ++channel) {
        float sum = 0.0f;
#pragma unroll
        for (int i = 0; i < TAPS; ++i) {
            const Stored* row = image + channel * plane + down.at[i] * width;
            float along = 0.0f;
#pragma unroll
            for (int j = 0; j < TAPS; ++j) along += across.weight[j] * widened(row[across.at[j]]);
            sum += down.weight[i] * along;
        }
        warped[channel * plane] = stored(sum);
    }
}
