// All that is done to a frame at full size. `ofr_sdk/repair/pixels.py` is the reference.
//
//   unpack   samples            -> small float planes of luma and chroma
//   patches  samples            -> a few squares of values, at their stored size
//   blend    samples + change   -> samples; the change holds the levelling, repairs and grain
//   reach    float samples      -> each row's largest finite magnitude
//
// A kernel whose name ends in _rgb serves three components at once. The others serve the first, and
// are launched once for each. Samples stay in the source's own type, wherever they lie.

#include "storage.cuh"

enum Kind { UINT8, UINT16, FLOAT16, FLOAT32 };
constexpr int GRAIN_TILE = 256;
constexpr float GAMMA = 2.2f;
// A highlight keeps its excess over white if it ends at the first level, and none at the second.
constexpr float STILL_WHITE = 0.85f, REPAIRED = 0.7f;

// Every field of an argument takes 64 bits.
struct Real {
    float value;
    int unused;
};

// A small float map, which is enlarged bilinearly. A null one is 0.
struct Map {
    const float* values;
    Index rows, columns;
};

// One component of the frame, and the plane with the same number: Y, Cb or Cr.
struct Component {
    const void* source;
    void* target;
    Index row_stride, step;          // in samples
    Index rows, columns;             // of the whole component
    Index top, left, height, width;  // of the picture within it
    Real zero, span;                 // the stored value of 0, and the stored distance to 1
    Index down, across;              // samples for each pixel of the plane's small copy
    float* result;
    Map gain, offset, amount, tile;
};

// Every kernel's one argument, as `pixels.py` packs it.
struct Frame {
    Component parts[3];
    Index kind, peak, shift, linear, by_field;
    Real red, blue;  // their weights in luma
    const int* corners;
    Index side;
};

__device__ inline int column() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int row() { return blockIdx.y * blockDim.y + threadIdx.y; }
__device__ inline int least(int a, int b) { return a < b ? a : b; }
__device__ inline int covering(Index length, Index factor) { return (length + factor - 1) / factor; }
__device__ inline float clamped(float x, float low, float high) { return fminf(fmaxf(x, low), high); }
__device__ inline bool is_finite(float x) { return x - x == 0.0f; }
__device__ inline float power(float x, float exponent) { return x > 0 ? powf(x, exponent) : 0.0f; }

// A sample as a number, without its unused low bits.
__device__ inline float read(const Frame& frame, const Component& part, Index at) {
    switch (frame.kind) {
        case UINT8: return ((const unsigned char*)part.source)[at];
        case UINT16: return ((const unsigned short*)part.source)[at] >> frame.shift;
        case FLOAT16: return widened(((const Stored*)part.source)[at]);
        default: return ((const float*)part.source)[at];
    }
}

__device__ inline void write(const Frame& frame, const Component& part, Index at, float value) {
    switch (frame.kind) {
        case UINT8: ((unsigned char*)part.target)[at] = (int)value; break;
        case UINT16: ((unsigned short*)part.target)[at] = (int)value << frame.shift; break;
        case FLOAT16: ((Stored*)part.target)[at] = stored(fminf(value, 65504.0f)); break;
        default: ((float*)part.target)[at] = value;
    }
}

template <typename Bits>
__device__ inline void copy(const Component& part, Index at) {
    ((Bits*)part.target)[at] = ((const Bits*)part.source)[at];
}

__device__ inline void keep(const Frame& frame, const Component& part, Index at) {
    if (frame.kind == UINT8) copy<unsigned char>(part, at);
    else if (frame.kind == FLOAT32) copy<unsigned>(part, at);
    else copy<unsigned short>(part, at);
}

// Black at 0 and white at 1. Floats are clipped to that, and NaN is black.
__device__ inline float shown(const Frame& frame, const Component& part, float sample) {
    if (frame.kind < FLOAT16) return (sample - part.zero.value) / part.span.value;
    const float clipped = sample > 0 ? fminf(sample, 1.0f) : 0.0f;
    return frame.linear ? power(clipped, 1 / GAMMA) : clipped;
}

__device__ inline int mirrored(int index, int length) {
    if (index < length) return index;
    index %= 2 * length;
    return index < length ? index : 2 * length - 1 - index;
}

// The picture at a place, mirrored beyond its edges. Folded, its top field comes first, and then
// its bottom field upside down.
__device__ inline float picture(const Frame& frame, const Component& part, int y, int x) {
    const int height = part.height;
    y = mirrored(y, height);
    if (frame.by_field) y = y < (height + 1) / 2 ? 2 * y : 2 * (height - 1 - y) + 1;
    const Index at =
        (part.top + y) * part.row_stride + (part.left + mirrored(x, part.width)) * part.step;
    return shown(frame, part, read(frame, part, at));
}

// One pixel of a component's small copy, at the factors of `grid`.
__device__ inline float reduced(
    const Frame& frame, const Component& part, const Component& grid, int y, int x) {
    const int down = grid.down, across = grid.across;
    float sum = 0.0f;
#pragma unroll 1
    for (int i = 0; i < down; ++i)
#pragma unroll 1
        for (int j = 0; j < across; ++j) sum += picture(frame, part, y * down + i, x * across + j);
    return sum / (down * across);
}

struct Colour {
    float r, g, b;

    __device__ float luma(const Frame& frame) const {
        const float kr = frame.red.value, kb = frame.blue.value;
        return kr * r + (1 - kr - kb) * g + kb * b;
    }
    // Chroma is taken from R - G and B - G, so that grey gives exactly 0.
    __device__ float cb(const Frame& frame) const {
        return 0.5f * (b - g) - 0.5f * frame.red.value / (1 - frame.blue.value) * (r - g);
    }
    __device__ float cr(const Frame& frame) const {
        return 0.5f * (r - g) - 0.5f * frame.blue.value / (1 - frame.red.value) * (b - g);
    }
};

// Grid: the small plane.
extern "C" __global__ void unpack(const Frame frame) {
    const Component& part = frame.parts[0];
    const int x = column(), y = row(), columns = covering(part.width, part.across);
    if (x >= columns || y >= covering(part.height, part.down)) return;
    part.result[(Index)y * columns + x] = reduced(frame, part, part, y, x);
}

// Grid: the small chroma. A thread also makes the four pixels of luma that its own covers.
extern "C" __global__ void unpack_rgb(const Frame frame) {
    const Component& first = frame.parts[0];
    const int rows = covering(first.height, first.down);
    const int columns = covering(first.width, first.across);
    if (2 * column() >= columns || 2 * row() >= rows) return;
    Colour mean = {0, 0, 0};
#pragma unroll 1
    for (int corner = 0; corner < 4; ++corner) {
        const int y = least(2 * row() + corner / 2, rows - 1);
        const int x = least(2 * column() + corner % 2, columns - 1);
        const Colour colour = {
            reduced(frame, frame.parts[0], first, y, x),
            reduced(frame, frame.parts[1], first, y, x),
            reduced(frame, frame.parts[2], first, y, x)};
        first.result[(Index)y * columns + x] = colour.luma(frame);
        mean = {mean.r + colour.r / 4, mean.g + colour.g / 4, mean.b + colour.b / 4};
    }
    const Index at = (Index)row() * covering(columns, 2) + column();
    frame.parts[1].result[at] = mean.cb(frame);
    frame.parts[2].result[at] = mean.cr(frame);
}

// Grid: (side, side, squares). `corners` holds each square's row and column.
extern "C" __global__ void patches(const Frame frame) {
    const int side = frame.side, x = column(), y = row();
    if (x >= side || y >= side) return;
    const int* corner = frame.corners + 2 * blockIdx.z;
    frame.parts[0].result[((Index)blockIdx.z * side + y) * side + x] =
        picture(frame, frame.parts[0], corner[0] + y, corner[1] + x);
}

// Grid: (1, rows). A row with no finite sample gives -1.
extern "C" __global__ void reach(const Frame frame) {
    const Component& part = frame.parts[0];
    if (column() || row() >= part.rows) return;
    float largest = -1.0f;
    for (int x = 0; x < part.columns; ++x) {
        const float sample = read(frame, part, row() * part.row_stride + x * part.step);
        if (is_finite(sample)) largest = fmaxf(largest, fabsf(sample));
    }
    part.result[row()] = largest;
}

__device__ inline float enlarged(const Map& map, const Component& plane, int y, int x) {
    if (!map.values) return 0.0f;
    const int rows = map.rows, columns = map.columns;
    const float v = clamped((y + 0.5f) / plane.down - 0.5f, 0, rows - 1);
    const float u = clamped((x + 0.5f) / plane.across - 0.5f, 0, columns - 1);
    const int top = (int)v, left = (int)u, right = least(left + 1, columns - 1);
    const float* above = map.values + (Index)top * columns;
    const float* below = map.values + (Index)least(top + 1, rows - 1) * columns;
    const float upper = above[left] + (u - left) * (above[right] - above[left]);
    const float lower = below[left] + (u - left) * (below[right] - below[left]);
    return upper + (v - top) * (lower - upper);
}

// What to add to a plane whose value at this place of the picture is `value`.
__device__ inline float change(const Component& plane, float value, int y, int x) {
    float total = value * enlarged(plane.gain, plane, y, x) + enlarged(plane.offset, plane, y, x);
    if (plane.tile.values) {
        const float grain = plane.tile.values[y % GRAIN_TILE * GRAIN_TILE + x % GRAIN_TILE];
        total += grain * enlarged(plane.amount, plane, y, x);
    }
    return total;
}

// Store a sample with a change to what is shown, as `Coding.added` does.
__device__ inline void add(const Frame& frame, const Component& part, Index at, float change) {
    const float sample = read(frame, part, at);
    if (change == 0.0f || !is_finite(sample)) return keep(frame, part, at);
    if (frame.kind < FLOAT16) {
        const float changed = rintf(sample + change * part.span.value);
        return write(frame, part, at, clamped(changed, 0, frame.peak));
    }
    const float before = shown(frame, part, sample), after = fmaxf(before + change, 0.0f);
    const float kept = clamped((after - REPAIRED) / (STILL_WHITE - REPAIRED), 0, 1);
    const float step =
        frame.linear ? power(after, GAMMA) - power(before, GAMMA) : fminf(after, 1.0f) - before;
    write(frame, part, at, sample + step - fmaxf(sample - 1, 0.0f) * (1 - kept));
}

// Where this thread's sample is in its component, and in the picture.
struct Place {
    bool exists, inside;
    int y, x;

    __device__ Place(const Frame& frame, const Component& part)
        : exists(column() < part.columns && row() < part.rows),
          y(row() - (int)part.top), x(column() - (int)part.left) {
        inside = y >= 0 && y < part.height && x >= 0 && x < part.width;
        if (frame.by_field) y = y % 2 ? (int)part.height - 1 - y / 2 : y / 2;
    }

    __device__ Index in(const Component& part) const {
        return row() * part.row_stride + column() * part.step;
    }
    __device__ float value(const Frame& frame, const Component& part) const {
        return shown(frame, part, read(frame, part, in(part)));
    }
};

// Grid: the whole component. What is outside the picture is copied.
extern "C" __global__ void blend(const Frame frame) {
    const Component& part = frame.parts[0];
    const Place place(frame, part);
    if (!place.exists) return;
    const float found = place.inside ? change(part, place.value(frame, part), place.y, place.x) : 0;
    add(frame, part, place.in(part), found);
}

// Grid: the whole frame.
extern "C" __global__ void blend_rgb(const Frame frame) {
    const Component &first = frame.parts[0], &second = frame.parts[1], &third = frame.parts[2];
    const Place place(frame, first);
    if (!place.exists) return;
    Colour step = {0, 0, 0};
    if (place.inside) {
        const Colour colour = {
            place.value(frame, first), place.value(frame, second), place.value(frame, third)};
        const float kr = frame.red.value, kb = frame.blue.value;
        const float luma = change(first, colour.luma(frame), place.y, place.x);
        const float bluer = 2 * (1 - kb) * change(second, colour.cb(frame), place.y, place.x);
        const float redder = 2 * (1 - kr) * change(third, colour.cr(frame), place.y, place.x);
        step = {luma + redder, luma - (kr * redder + kb * bluer) / (1 - kr - kb), luma + bluer};
    }
    add(frame, first, place.in(first), step.r);
    add(frame, second, place.in(second), step.g);
    add(frame, third, place.in(third), step.b);
}
