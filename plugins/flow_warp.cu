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

// One pixel's way through the channels.
struct Sampler {
    const Stored* sources[TAPS * TAPS];
    float weights[TAPS * TAPS];
    Stored* target;

    // The next COUNT channels. All their loads are in flight before the first is used.
    template <int COUNT>
    __device__ void advance(Index plane) {
        Stored values[COUNT][TAPS * TAPS];
#pragma unroll
        for (int c = 0; c < COUNT; ++c)
#pragma unroll
            for (int t = 0; t < TAPS * TAPS; ++t) {
                values[c][t] = *sources[t];
                sources[t] += plane;
            }
#pragma unroll
        for (int c = 0; c < COUNT; ++c) {
            float sum = 0.0f;
#pragma unroll
            for (int t = 0; t < TAPS * TAPS; ++t) sum += weights[t] * widened(values[c][t]);
            *target = stored(sum);
            target += plane;
        }
    }
};

__device__ inline void prefetch(const Stored* address) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// Grid: (W, H, N).
extern "C" __global__ void flow_warp(const Warp warp) {
    constexpr int GROUP = TAPS == 4 ? 1 : 8, SECTOR = 32 / sizeof(Stored);
    const int channels = warp.channels, height = warp.height, width = warp.width;
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const Index plane = (Index)height * width, pixel = (Index)y * width + x;
    const float* flow = warp.flow + blockIdx.z * 2 * plane + pixel;
    const Stored* image = warp.image + blockIdx.z * (channels * plane);
    // Some thread nearby will want these pixels, so they can travel while the flow does. The
    // threads of one sector of memory share out its channels.
    for (int c = x % SECTOR; c < channels; c += SECTOR) prefetch(image + c * plane + pixel);
    const Taps across = taps(x + flow[0], width), down = taps(y + flow[plane], height);
    Sampler sampler;
    sampler.target = warp.warped + blockIdx.z * (channels * plane) + pixel;
#pragma unroll
    for (int t = 0; t < TAPS * TAPS; ++t) {
        sampler.sources[t] = image + (Index)down.at[t / TAPS] * width + across.at[t % TAPS];
        sampler.weights[t] = down.weight[t / TAPS] * across.weight[t % TAPS];
    }
    int left = channels;
#pragma unroll 1
    for (; left >= GROUP; left -= GROUP) sampler.advance<GROUP>(plane);
#pragma unroll 1
    for (; left > 0; --left) sampler.advance<1>(plane);
}
