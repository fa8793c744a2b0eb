// Joseph's method along each line of an EventTable, as cpu.py does it. One thread takes one line.

enum Mode { FORWARD, ADJOINT, RATIO };

// The voxel at or before a place, counted from the empty one before the image, and the way to the next.
struct Split {
    int whole;
    float part;
    __device__ Split(float place, float size) {
        const float inside = fminf(fmaxf(place + 1.0f, 0.0f), size + 0.999f);
        whole = (int)inside;
        part = inside - whole;
    }
};

extern "C" __global__ void sweep_events(
    int mode, int count, const unsigned* __restrict__ first, const unsigned* __restrict__ second,
    const unsigned short* __restrict__ timing, const float* __restrict__ crystals, const float* __restrict__ box,
    const float* __restrict__ centres_mm, const float* __restrict__ reaches_mm, const int* __restrict__ starts,
    const float* __restrict__ kernel, int entries, int column, float smallest_expected,
    const float* __restrict__ image, float* back, float* data, int data_pitch,
    const float* __restrict__ factors, int factors_pitch, const float* __restrict__ background, int background_pitch)
{
    const long long n = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (n >= count) return;
    if (mode == FORWARD) data[n * data_pitch] = 0.0f;
    else if (data[n * data_pitch] == 0.0f) return;

    const float *size = box, *voxel_mm = box + 3, radius_mm = box[6];
    float from[3], change[3], change_mm[3], low = 0.0f, high = 1.0f;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        from[axis] = crystals[3 * first[n] + axis];
        change[axis] = crystals[3 * second[n] + axis] - from[axis];
        change_mm[axis] = change[axis] * voxel_mm[axis];
        const float per = 1.0f / (fabsf(change[axis]) > 1e-6f ? change[axis] : 1e-6f);
        const float a = (-1.0f - from[axis]) * per, b = (size[axis] - from[axis]) * per;
        low = fmaxf(low, fminf(a, b));
        high = fminf(high, fmaxf(a, b));
    }
    const float across_mm2 = change_mm[0] * change_mm[0] + change_mm[1] * change_mm[1];
    const float length_mm = sqrtf(across_mm2 + change_mm[2] * change_mm[2]);
    if (length_mm < 1e-3f) return;
    if (radius_mm > 0.0f && across_mm2 > 1e-3f) {
        const float x = ((size[0] - 1.0f) / 2 - from[0]) * voxel_mm[0], y = ((size[1] - 1.0f) / 2 - from[1]) * voxel_mm[1];
        const float nearest = (x * change_mm[0] + y * change_mm[1]) / across_mm2;
        const float half = sqrtf(fmaxf((radius_mm * radius_mm - x * x - y * y) / across_mm2 + nearest * nearest, 0.0f));
        low = fmaxf(low, nearest - half);
        high = fminf(high, nearest + half);
    }
    const int row = timing[n];
    const float reach = reaches_mm[row] / length_mm, begin = 0.5f + centres_mm[row] / length_mm - reach;
    if (reach > 0.0f) {
        low = fmaxf(low, begin);
        high = fminf(high, begin + 2.0f * reach);
    }
    if (low >= high) return;

    // It steps along axis s, and interpolates along u and w.
    const bool steep = fabsf(change[2]) > fmaxf(fabsf(change[0]), fabsf(change[1]));
    const int s = steep ? 2 : fabsf(change[0]) > fabsf(change[1]) ? 0 : 1, u = s == 0 ? 1 : 0, w = steep ? 1 : 2;
    const int stride[3] = {((int)size[1] + 2) * column, column, 1}, du = stride[u], dw = stride[w];
    const float a = from[s] + low * change[s], b = from[s] + high * change[s];
    const float start = fmaxf(ceilf(fminf(a, b)), 0.0f);
    const int steps = (int)(fminf(floorf(fmaxf(a, b)), size[s] - 1.0f) - start) + 1;
    const float dt = 1.0f / change[s], t = (start - from[s]) * dt, step_mm = length_mm * fabsf(dt);
    const float u0 = from[u] + t * change[u], u1 = change[u] * dt, w0 = from[w] + t * change[w], w1 = change[w] * dt;
    const float entry = reach > 0.0f ? (t - begin) * (entries / 2) / reach : 0.0f;
    const float entry1 = reach > 0.0f ? dt * (entries / 2) / reach : 0.0f;

    float value = mode == FORWARD ? 0.0f : step_mm * data[n * data_pitch];
    for (int backwards = mode == ADJOINT; backwards < 2; ++backwards) {
        float sum = 0.0f;
        for (int k = 0; k < steps; ++k) {
            const Split side(u0 + k * u1, size[u]), up(w0 + k * w1, size[w]);
            const int at = ((int)start + k + 1) * stride[s] + side.whole * du + up.whole * dw - 1;
            const float chance =
                reach > 0.0f ? kernel[starts[row] + (int)fminf(fmaxf(entry + k * entry1, 0.0f), entries - 1.0f)] : 1.0f;
            const float far = chance * side.part, near = chance - far;
            const float weights[4] = {near - near * up.part, near * up.part, far - far * up.part, far * up.part};
#pragma unroll
            for (int corner = 0; corner < 4; ++corner) {
                const int place = at + corner / 2 * du + corner % 2 * dw;
                if (backwards) atomicAdd(&back[place], weights[corner] * value);
                else sum += weights[corner] * image[place];
            }
        }
        if (mode == FORWARD) {
            data[n * data_pitch] = step_mm * sum;
            return;
        }
        if (!backwards) {
            const float factor = factors[n * factors_pitch];
            value *= factor / fmaxf(factor * step_mm * sum + background[n * background_pitch], smallest_expected);
        }
    }
}
