// Walks the RayTable of rays.py, as cpu.py does. One block takes one ray, with one thread for each slice.

constexpr int COLUMN = 128;     // stored length of an image column, and threads in a block
constexpr int MOST_PAIRS = 5;   // of segments +s and -s
constexpr int CHUNK = 16;       // steps whose blended columns share memory at a time
constexpr int GAP = 8;          // zeros round a blended column: a plane's line overshoots the end rings
constexpr int MARGIN = 64;      // zeros round a segment's row
constexpr int ROWS = 2 * MOST_PAIRS + 1;
enum Mode { FORWARD, ADJOINT, RATIO };

struct Walk { int steps, first, along, across; };
struct Line { float u0, du, t0, dt, step_mm, slope; };
struct Segment { int number, first_slice, planes, first_plane; };

// Where the two image columns of a step start, and the weight of the second.
struct Step {
    int first, second;
    float weight;
    __device__ Step(const Walk& walk, const Line& line, int k) {
        const float u = line.u0 + k * line.du;
        const int whole = (int)u;
        first = (walk.first + k * walk.along + whole * walk.across) * COLUMN;
        second = first + walk.across * COLUMN;
        weight = u - whole;
    }
};

// The axial shift of a step in a positive segment, as whole slices and a fraction.
struct Shift {
    int whole;
    float part;
    __device__ Shift(float rate, const Line& line, int k) {
        const float shift = rate * (line.t0 + k * line.dt), below = floorf(shift);
        whole = (int)below;
        part = shift - below;
    }
    // The values at z + shift and at z - shift, where `at` points to z.
    __device__ float ahead(const float* at) const { return at[whole] + part * (at[whole + 1] - at[whole]); }
    __device__ float behind(const float* at) const { return at[-whole] + part * (at[-whole - 1] - at[-whole]); }
};

// FORWARD fills the sinogram, ADJOINT adds its back-projection to `back`, and RATIO adds that of
// factors * sinogram / (factors * forward(image) + background). Each `_pitch` is the distance between views.
extern "C" __global__ void sweep(
    int mode, const Walk* __restrict__ walks, const Line* __restrict__ lines,
    const Segment* __restrict__ segments, int pairs, int planes, float shift, float smallest_expected,
    const float* __restrict__ image, float* back, float* sinogram, int sinogram_pitch,
    const float* __restrict__ factors, int factors_pitch, const float* __restrict__ background, int background_pitch)
{
    __shared__ float blended[CHUNK][GAP + COLUMN + GAP];
    __shared__ float rows[ROWS][MARGIN + COLUMN + MARGIN];
    const int z = threadIdx.x, ray = blockIdx.x;
    const long long view = blockIdx.y;
    const Walk walk = walks[view * gridDim.x + ray];
    const Line line = lines[view * gridDim.x + ray];
    if (walk.steps == 0 && mode != FORWARD) return;

    int plane[ROWS];  // of this thread's slice in each segment, or -1
    float sums[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
        plane[row] = -1;
        sums[row] = 0.0f;
        if (row <= 2 * pairs) {
            const int within = z - segments[row].first_slice;
            if (within >= 0 && within < segments[row].planes) plane[row] = segments[row].first_plane + within;
        }
    }

    if (mode != ADJOINT) {
        if (z < GAP)
            for (int k = 0; k < CHUNK; ++k) blended[k][z] = blended[k][GAP + COLUMN + z] = 0.0f;
        for (int begin = 0; begin < walk.steps; begin += CHUNK) {
            const int steps = walk.steps - begin < CHUNK ? walk.steps - begin : CHUNK;
            for (int k = 0; k < steps; ++k) {
                const Step step(walk, line, begin + k);
                const float value = (1.0f - step.weight) * image[step.first + z] + step.weight * image[step.second + z];
                blended[k][GAP + z] = value;
                sums[0] += value;
            }
            __syncthreads();
#pragma unroll
            for (int s = 1; s <= MOST_PAIRS; ++s) {
                if (plane[2 * s] < 0) continue;
                for (int k = 0; k < steps; ++k) {
                    const Shift by(shift * s, line, begin + k);
                    sums[2 * s - 1] += by.behind(&blended[k][GAP + z]);
                    sums[2 * s] += by.ahead(&blended[k][GAP + z]);
                }
            }
            __syncthreads();
        }
    }

#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
        float value = 0.0f;
        if (plane[row] >= 0) {
            const float slope = ((row + 1) / 2) * line.slope, step_mm = line.step_mm * sqrtf(1.0f + slope * slope);
            const int bin = ray * planes + plane[row];
            if (mode == FORWARD) {
                sinogram[view * sinogram_pitch + bin] = step_mm * sums[row];
                continue;
            }
            value = step_mm * sinogram[view * sinogram_pitch + bin];
            if (mode == RATIO) {
                const float factor = factors[view * factors_pitch + bin];
                const float expected = factor * step_mm * sums[row] + background[view * background_pitch + bin];
                value = factor * value / fmaxf(expected, smallest_expected);
            }
        }
        rows[row][MARGIN + z] = value;
        rows[row][z < MARGIN ? z : COLUMN + z] = 0.0f;
    }
    if (mode == FORWARD) return;
    __syncthreads();

    for (int k = 0; k < walk.steps; ++k) {
        float total = rows[0][MARGIN + z];
#pragma unroll
        for (int s = 1; s <= MOST_PAIRS; ++s) {
            if (s > pairs) break;
            const Shift by(shift * s, line, k);
            total += by.ahead(&rows[2 * s - 1][MARGIN + z]) + by.behind(&rows[2 * s][MARGIN + z]);
        }
        if (total != 0.0f) {
            const Step step(walk, line, k);
            atomicAdd(&back[step.first + z], (1.0f - step.weight) * total);
            atomicAdd(&back[step.second + z], step.weight * total);
        }
    }
}
