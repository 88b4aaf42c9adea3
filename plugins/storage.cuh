// The type in which tensors are stored. Arithmetic is float32 whichever it is.
// HALF is 0 or 1. The conversions are PTX because NVRTC's wheel has no cuda_fp16.h.

typedef long long Index;

#if !HALF
typedef float Stored;
__device__ inline float widened(Stored value) { return value; }
__device__ inline Stored stored(float value) { return value; }
#elif defined(__CUDA_ARCH__)
typedef unsigned short Stored;
__device__ inline float widened(Stored value) {
    float result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value));
    return result;
}
__device__ inline Stored stored(float value) {
    Stored result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(value));
    return result;
}
#else
typedef _Float16 Stored;
inline float widened(Stored value) { return value; }
inline Stored stored(float value) { return (Stored)value; }
#endif

// Values that move together, in the widest loads that an array of them allows, up to 16 bytes.
template <int COUNT, int BYTES = COUNT * sizeof(Stored)>
struct alignas(BYTES % 16 ? BYTES & -BYTES : 16) Row {
    Stored values[COUNT];
    __device__ float operator[](int i) const { return widened(values[i]); }
};
