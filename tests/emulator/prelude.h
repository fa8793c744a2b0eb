// Lets g++ compile a .cu file and run its kernels on the CPU, one block at a time.
// Threads are fibers that hand over at each barrier. Their order alternates from block to block, and shared memory
// starts as NaN, so a missing barrier or an unset value changes the result.
#include <ucontext.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <type_traits>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __expf expf
#define __shared__ static __attribute__((section("block_memory")))
extern char __start_block_memory[] __attribute__((weak)), __stop_block_memory[] __attribute__((weak));

static struct { unsigned x, y, z; } threadIdx, blockIdx, blockDim, gridDim;
static ucontext_t scheduler, fibers[1024];
static bool finished[1024];
static std::function<void()> body;

inline void __syncthreads() { swapcontext(&fibers[threadIdx.x], &scheduler); }
inline void atomicAdd(float* at, float value) { *at += value; }

// False if some threads reached a barrier that others skipped.
static bool run_fibers(bool backwards) {
    constexpr size_t STACK = 1 << 15;
    static std::vector<char> stacks(1024 * STACK);
    const unsigned count = blockDim.x;
    std::memset(__start_block_memory, 0xFF, __stop_block_memory - __start_block_memory);
    for (unsigned n = 0; n < count; ++n) {
        if (!fibers[n].uc_link) getcontext(&fibers[n]);
        fibers[n].uc_stack = {&stacks[n * STACK], 0, STACK};
        fibers[n].uc_link = &scheduler;
        finished[n] = false;
        makecontext(&fibers[n], [] { body(); finished[threadIdx.x] = true; }, 0);
    }
    for (unsigned done = 0; done < count;) {
        for (unsigned n = 0; n < count; ++n) {
            threadIdx.x = backwards ? count - 1 - n : n;
            swapcontext(&scheduler, &fibers[threadIdx.x]);
            done += finished[threadIdx.x];
        }
        if (done % count) return false;
    }
    return true;
}

template <class T>
constexpr char kind = std::is_pointer_v<T> ? 'p' : std::is_same_v<T, float> ? 'f' : std::is_same_v<T, int> ? 'i' : '?';

// Returns 0, 1 if the arguments do not fit the kernel, or 2 for a divergent barrier.
template <class... Types>
int launch(void (*kernel)(Types...), const char* kinds, void** values, const unsigned* sizes, bool barriers) {
    const char wanted[] = {kind<Types>..., 0};
    if (std::strcmp(kinds, wanted)) return 1;
    body = [&]<size_t... N>(std::index_sequence<N...>) {
        return [=] { kernel(*static_cast<Types*>(values[N])...); };
    }(std::index_sequence_for<Types...>{});
    gridDim = {sizes[0], sizes[1], 1};
    blockDim = {sizes[2], 1, 1};
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
        for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
            if (!barriers)
                for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) body();
            else if (!run_fibers(blockIdx.x % 2))
                return 2;
        }
    return 0;
}
