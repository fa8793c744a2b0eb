// The usual way to project, as a yardstick: Joseph's method with one thread for each line, and no shared work.
// `ends` holds every start, then every end, in voxel indices. Transaxial voxels are square.
extern "C" __global__ void joseph(
    int back, const float* __restrict__ ends, int lines, float* image, float* values,
    int nx, int ny, int nz, float across_mm, float axial_mm)
{
    const int line = blockIdx.x * blockDim.x + threadIdx.x;
    if (line >= lines) return;
    const float *from = ends + 3LL * line, *to = ends + 3LL * (lines + line);
    const int a = fabsf(to[1] - from[1]) >= fabsf(to[0] - from[0]) * 0.99999f, b = 1 - a;
    const int steps = a ? ny : nx, size = a ? nx : ny, along = a ? nz : ny * nz, across = a ? ny * nz : nz;
    const float du = (to[b] - from[b]) / (to[a] - from[a]), dz = (to[2] - from[2]) / (to[a] - from[a]);
    const float step_mm = sqrtf(across_mm * across_mm * (1 + du * du) + axial_mm * axial_mm * dz * dz);
    float total = back ? step_mm * values[line] : 0.0f;
    for (int k = 0; k < steps; ++k) {
        const float u = from[b] + (k - from[a]) * du, z = from[2] + (k - from[a]) * dz;
        const int u0 = (int)floorf(u), z0 = (int)floorf(z);
        for (int i = u0; i <= u0 + 1; ++i)
            for (int j = z0; j <= z0 + 1; ++j) {
                if (i < 0 || i >= size || j < 0 || j >= nz) continue;
                const float weight = (1 - fabsf(u - i)) * (1 - fabsf(z - j));
                if (back) atomicAdd(&image[k * along + i * across + j], weight * total);
                else total += weight * image[k * along + i * across + j];
            }
    }
    if (!back) values[line] = step_mm * total;
}
