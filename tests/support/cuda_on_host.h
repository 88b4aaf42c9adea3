// Lets a kernel source compile as plain C++, with a loop in place of the GPU's threads.
// SOURCE is the file, and ARGUMENT is the struct that its kernels take.

#include <math.h>

#define __device__
#define __global__
#define __launch_bounds__(...)

struct Triple {
    unsigned x, y, z;
};
static thread_local Triple blockIdx, blockDim, threadIdx;

#include SOURCE

extern "C" const unsigned argument_size = sizeof(ARGUMENT);

// Threads may run in any order, so the odd-numbered blocks go first, and each from its last thread.
extern "C" void launch(
    void (*kernel)(ARGUMENT), const ARGUMENT* argument, const Triple* grid, const Triple* block,
    unsigned first_z) {
    blockDim = *block;
    for (blockIdx.z = first_z; blockIdx.z < grid->z; ++blockIdx.z)
        for (blockIdx.y = 0; blockIdx.y < grid->y; ++blockIdx.y)
            for (int odd = 1; odd >= 0; --odd)
                for (blockIdx.x = odd; blockIdx.x < grid->x; blockIdx.x += 2)
                    for (threadIdx.y = block->y; threadIdx.y--;)
                        for (threadIdx.x = block->x; threadIdx.x--;) kernel(*argument);
}
