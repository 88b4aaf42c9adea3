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

#include "storage.cuh"

constexpr int FIELDS = RANK + 2 * STATES;
constexpr int PACK = FIELDS % 4 == 0 ? 4 : FIELDS % 2 == 0 ? 2 : 1;
constexpr float LOG2_E = 1.4426950408889634f;

// Several projections in one load.
struct alignas(PACK * sizeof(Stored)) Packed {
    Stored values[PACK];
};

// Every kernel's one argument, as `kernels.py` packs it.
struct Scan {
    const Stored* u;
    const Packed* projections;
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

__device__ inline float softplus(float x) {
    return fmaxf(x, 0.0f) + log1pf(power_of_two(-LOG2_E * fabsf(x)));
}

// One channel's way through one chunk in one direction. A reverse direction walks the same span of
// pixels as its opposite, from the other end.
struct Walk {
    const Scan& scan;
    const int direction;
    const Index channel, origin, slot;
    Index left, row, column;
    float weight[RANK], rate[STATES], bias, skip;
    float h[STATES], total;

    __device__ Walk(const Scan& scan, int direction, Index chunk, Index channel)
        : scan(scan), direction(direction), channel(channel),
          origin(blockIdx.z * scan.height * scan.width),
          slot((blockIdx.z * 4 + direction) * scan.chunks + chunk), total(0.0f) {
        const Index first = chunk * scan.chunk_length, rest = scan.height * scan.width - first;
        left = rest < scan.chunk_length ? rest : scan.chunk_length;
        const Index start = direction < 2 ? first : first + left - 1;
        row = direction % 2 ? start % scan.height : start / scan.width;
        column = direction % 2 ? start / scan.height : start % scan.width;
        const Index lane = direction * scan.channels + channel;
        bias = scan.step_bias[lane];
        skip = scan.skip[lane];
#pragma unroll
        for (int r = 0; r < RANK; ++r) weight[r] = scan.step_weight[lane * RANK + r];
#pragma unroll
        for (int s = 0; s < STATES; ++s) rate[s] = LOG2_E * scan.decay_rate[lane * STATES + s];
    }

    __device__ float& state(int s) const {
        return scan.states[(slot * STATES + s) * scan.channels + channel];
    }

    __device__ Index pixel() const { return origin + row * scan.width + column; }
    __device__ Index element() const { return pixel() * scan.channels + channel; }

    // Update h at this pixel, move to the next, and return y.
    __device__ float advance() {
        float fields[FIELDS];
        const Packed* source = scan.projections + (pixel() * 4 + direction) * (FIELDS / PACK);
#pragma unroll
        for (int i = 0; i < FIELDS / PACK; ++i) {
            const Packed packed = source[i];
#pragma unroll
            for (int j = 0; j < PACK; ++j) fields[i * PACK + j] = widened(packed.values[j]);
        }
        float step = bias;
#pragma unroll
        for (int r = 0; r < RANK; ++r) step += weight[r] * fields[r];
        step = softplus(step);
        total += step;
        const float u = widened(scan.u[element()]), drive = step * u;
        float y = skip * u;
#pragma unroll
        for (int s = 0; s < STATES; ++s) {
            h[s] = power_of_two(step * rate[s]) * h[s] + drive * fields[RANK + s];
            y += fields[RANK + STATES + s] * h[s];
        }
        if (direction % 2) move(row, column, scan.height);
        else move(column, row, scan.width);
        --left;
        return y;
    }

    __device__ void move(Index& along, Index& line, Index size) const {
        const int sign = direction < 2 ? 1 : -1;
        along += sign;
        if (along < 0 || along == size) {
            along -= sign * size;
            line += sign;
        }
    }
};

__device__ inline Index thread() { return (Index)blockIdx.x * blockDim.x + threadIdx.x; }

// Grid: (chunks * D, 4, N).
extern "C" __global__ void scan_chunks(const Scan scan) {
    if (thread() >= scan.chunks * scan.channels) return;
    Walk walk(scan, blockIdx.y, thread() / scan.channels, thread() % scan.channels);
#pragma unroll
    for (int s = 0; s < STATES; ++s) walk.h[s] = 0.0f;
    while (walk.left) walk.advance();
#pragma unroll
    for (int s = 0; s < STATES; ++s) walk.state(s) = walk.h[s];
    scan.totals[walk.slot * scan.channels + walk.channel] = walk.total;
}

// Grid: (STATES * D, 4, N). Each chunk's end state from zero becomes its true start state.
extern "C" __global__ void scan_carry(const Scan scan) {
    constexpr int AHEAD = 16;  // loads in flight: they do not depend on h, and they are the cost
    const Index lanes = STATES * scan.channels, channel = thread() % scan.channels;
    if (thread() >= lanes) return;
    const int direction = blockIdx.y, sign = direction < 2 ? 1 : -1;
    const Index lane = direction * scan.channels + channel;
    const float rate = LOG2_E * scan.decay_rate[lane * STATES + thread() / scan.channels];
    const Index first = (blockIdx.z * 4 + direction) * scan.chunks + (sign < 0) * (scan.chunks - 1);
    float h = 0.0f;
    for (Index done = 0; done < scan.chunks; done += AHEAD) {
        float ends[AHEAD], totals[AHEAD];
#pragma unroll
        for (int i = 0; i < AHEAD; ++i) {
            const Index slot = first + sign * (done + i < scan.chunks ? done + i : done);
            ends[i] = scan.states[slot * lanes + thread()];
            totals[i] = scan.totals[slot * scan.channels + channel];
        }
#pragma unroll
        for (int i = 0; i < AHEAD; ++i) {
            if (done + i >= scan.chunks) break;
            scan.states[(first + sign * (done + i)) * lanes + thread()] = h;
            h = power_of_two(totals[i] * rate) * h + ends[i];
        }
    }
}

// Grid: (chunks * D, 1, N), once for each axis. A thread walks its span there and back, so no two
// threads of a launch touch one element, and the sum has a fixed order.
extern "C" __global__ void scan_output(const Scan scan) {
    if (thread() >= scan.chunks * scan.channels) return;
    for (int direction = scan.axis; direction < 4; direction += 2) {
        Walk walk(scan, direction, thread() / scan.channels, thread() % scan.channels);
#pragma unroll
        for (int s = 0; s < STATES; ++s) walk.h[s] = walk.state(s);
        while (walk.left) {
            const Index element = walk.element();
            const float earlier = direction ? scan.sums[element] : 0.0f;
            const float sum = earlier + walk.advance();
            if (direction == 3) scan.y[element] = stored(sum);
            else scan.sums[element] = sum;
        }
    }
}
