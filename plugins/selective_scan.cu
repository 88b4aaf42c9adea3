// The sum of four selective scans through a map. From h = 0, for each channel:
//
//     step = softplus(step_weight . delta + step_bias)
//     h    = exp(step * A) * h + step * u * B
//     y    = C . h + skip * u
//
// Direction 0 runs by rows, 1 by columns, and 2 and 3 are their reverses. All four read the maps
// where they lie. u and y are (N, H, W, D), and projections is (N, H, W, 4, RANK + 2 * STATES):
// delta, B and C. The float32 weights are (4, D, RANK), (4, D), A (4, D, STATES) and (4, D).
//
// The sequence is cut into chunks, which run in parallel, in three passes:
//   scan_chunks  each chunk's end state from h = 0, and its total step
//   scan_carry   the true state at each chunk's start; a chunk decays by exp(total step * A)
//   scan_output  each chunk again, from its true state
// Nothing divides by a decay, so nothing underflows into a wrong result. Neighbouring threads take
// neighbouring channels, which coalesces every direction. No thread talks to another.
// H * W is below 2^31; offsets into the tensors are 64-bit.

#include "storage.cuh"

constexpr int FIELDS = RANK + 2 * STATES;
// Blocks on a multiprocessor at once, which bounds the registers. Five take 256x256 in one wave
// on an H100. Wider inputs would spill, and so would the code for Blackwell.
#if __CUDA_ARCH__ < 1000
constexpr int BLOCKS = sizeof(Row<FIELDS>) <= 72 ? 5 : 1;
#else
constexpr int BLOCKS = 1;
#endif
constexpr float LOG2_E = 1.4426950408889634f;

// Every kernel's one argument, as `kernels.py` packs it.
struct Scan {
    const Stored* u;
    const Row<FIELDS>* projections;
    const float *step_weight, *step_bias, *decay_rate, *skip;
    Stored* y;
    float* sums;    // (N, H, W, D): the directions so far, so that y is rounded only once
    float* states;  // (N, 4, chunks, STATES, D)
    float* totals;  // (N, 4, chunks, D)
    Index height, width, channels, chunk_length, chunks;
    Index axis;  // for scan_output: 0 by rows, then 1 by columns
};

__device__ inline float power_of_two(float x) {
#ifdef __CUDA_ARCH__
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));  // one instruction, good to 2 ulp
    return x;
#else
    return exp2f(x);
#endif
}

__device__ inline float reciprocal(float x) {
#ifdef __CUDA_ARCH__
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));  // good to 1 ulp
    return x;
#else
    return 1.0f / x;
#endif
}

// log1p(e) is 2 atanh(e / (2 + e)), whose series is short and holds for the smallest steps too.
__device__ inline float softplus(float x) {
    const float e = power_of_two(-LOG2_E * fabsf(x)), z = e * reciprocal(2.0f + e);
    float series = 2.0f / 11;
#pragma unroll
    for (int n = 9; n > 0; n -= 2) series = series * (z * z) + 2.0f / n;
    return fmaxf(x, 0.0f) + z * series;
}

// One channel's way through one chunk in one direction. A reverse direction walks the same span of
// pixels as its opposite, from the other end.
struct Walk {
    const Scan& scan;
    const int direction, channel;
    const Index slot;
    const Row<FIELDS>* projections;
    const Stored* u;
    int left, pixel, stride;
    float weight[RANK], rate[STATES], bias, skip;
    float h[STATES], total;

    __device__ Walk(const Scan& scan, int direction, int chunk, int channel)
        : scan(scan), direction(direction), channel(channel),
          slot((blockIdx.z * 4 + direction) * scan.chunks + chunk),
          projections(scan.projections + origin() * 4 + direction),
          u(scan.u + origin() * scan.channels + channel), total(0.0f) {
        const int height = scan.height, width = scan.width, length = scan.chunk_length;
        const int first = chunk * length, rest = height * width - first;
        left = rest < length ? rest : length;
        const int start = direction < 2 ? first : first + left - 1;
        pixel = direction % 2 ? start % height * width + start / height : start;
        stride = (direction % 2 ? width : 1) * (direction < 2 ? 1 : -1);
        const Index lane = direction * scan.channels + channel;
        bias = scan.step_bias[lane];
        skip = scan.skip[lane];
#pragma unroll
        for (int r = 0; r < RANK; ++r) weight[r] = scan.step_weight[lane * RANK + r];
#pragma unroll
        for (int s = 0; s < STATES; ++s) rate[s] = LOG2_E * scan.decay_rate[lane * STATES + s];
    }

    __device__ Index origin() const { return blockIdx.z * scan.height * scan.width; }
    __device__ Index offset() const { return (Index)pixel * (int)scan.channels; }

    __device__ float& state(int s) const {
        return scan.states[(slot * STATES + s) * scan.channels + channel];
    }

    // What the scan reads at one pixel. It reads one pixel ahead, so that the loads are hidden.
    struct Input {
        Row<FIELDS> fields;
        Stored u;
    };

    __device__ Input read() const { return {projections[(Index)pixel * 4], u[offset()]}; }

    // To the next pixel, if there is one. Past a column's end lies the start of the next.
    __device__ void move() {
        const int last = (int)scan.height * (int)scan.width - 1;
        if (--left) pixel += stride;
        if ((unsigned)pixel > (unsigned)last) pixel -= stride > 0 ? last : -last;
    }

    // Update h, and return y.
    __device__ float update(const Input& input) {
        float step = bias;
#pragma unroll
        for (int r = 0; r < RANK; ++r) step += weight[r] * input.fields[r];
        step = softplus(step);
        total += step;
        const float drive = step * widened(input.u);
        float y = skip * widened(input.u);
#pragma unroll
        for (int s = 0; s < STATES; ++s) {
            h[s] = power_of_two(step * rate[s]) * h[s] + drive * input.fields[RANK + s];
            y += input.fields[RANK + STATES + s] * h[s];
        }
        return y;
    }
};

__device__ inline int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Grid: (chunks * D, 4, N).
extern "C" __global__ void __launch_bounds__(128, BLOCKS) scan_chunks(const Scan scan) {
    const int channels = scan.channels;
    if (thread() >= scan.chunks * channels) return;
    Walk walk(scan, blockIdx.y, thread() / channels, thread() % channels);
#pragma unroll
    for (int s = 0; s < STATES; ++s) walk.h[s] = 0.0f;
    Walk::Input next = walk.read();
#pragma unroll 2
    while (walk.left) {
        const Walk::Input input = next;
        walk.move();
        next = walk.read();
        walk.update(input);
    }
#pragma unroll
    for (int s = 0; s < STATES; ++s) walk.state(s) = walk.h[s];
    scan.totals[walk.slot * channels + walk.channel] = walk.total;
}

// Grid: (STATES * D, 4, N). Each chunk's end state from zero becomes its true start state.
extern "C" __global__ void scan_carry(const Scan scan) {
    constexpr int AHEAD = 32;  // loads in flight: they do not depend on h, and they are the cost
    const int channels = scan.channels, lanes = STATES * channels, channel = thread() % channels;
    if (thread() >= lanes) return;
    const int direction = blockIdx.y, sign = direction < 2 ? 1 : -1;
    const Index lane = direction * channels + channel;
    const float rate = LOG2_E * scan.decay_rate[lane * STATES + thread() / channels];
    const Index first = (blockIdx.z * 4 + direction) * scan.chunks + (sign < 0) * (scan.chunks - 1);
    float* state = scan.states + first * lanes + thread();
    const float* total = scan.totals + first * channels + channel;
    const int state_stride = sign * lanes, total_stride = sign * channels;
    float h = 0.0f;
    for (int left = scan.chunks; left > 0; left -= AHEAD) {
        float ends[AHEAD], totals[AHEAD];
#pragma unroll
        for (int i = 0; i < AHEAD; ++i) {
            ends[i] = i < left ? state[(Index)i * state_stride] : 0.0f;
            totals[i] = i < left ? total[(Index)i * total_stride] : 0.0f;
        }
#pragma unroll
        for (int i = 0; i < AHEAD; ++i) {
            if (i < left) state[(Index)i * state_stride] = h;
            h = power_of_two(totals[i] * rate) * h + ends[i];
        }
        state += (Index)AHEAD * state_stride;
        total += (Index)AHEAD * total_stride;
    }
}

// Grid: (chunks * D, 1, N), once for each axis. A thread walks its span there and back, so no two
// threads of a launch touch one element, and the sum has a fixed order.
extern "C" __global__ void __launch_bounds__(128, BLOCKS) scan_output(const Scan scan) {
    const int channels = scan.channels;
    if (thread() >= scan.chunks * channels) return;
    for (int direction = scan.axis; direction < 4; direction += 2) {
        Walk walk(scan, direction, thread() / channels, thread() % channels);
#pragma unroll
        for (int s = 0; s < STATES; ++s) walk.h[s] = walk.state(s);
        float* sums = scan.sums + walk.origin() * channels + walk.channel;
        Stored* y = scan.y + walk.origin() * channels + walk.channel;
        Walk::Input next = walk.read();
        float ahead = direction ? sums[walk.offset()] : 0.0f;
#pragma unroll 2
        while (walk.left) {
            const Index here = walk.offset();
            const Walk::Input input = next;
            const float earlier = ahead;
            walk.move();
            next = walk.read();
            ahead = direction ? sums[walk.offset()] : 0.0f;
            const float sum = earlier + walk.update(input);
            if (direction == 3) y[here] = stored(sum);
            else sums[here] = sum;
        }
    }
}
