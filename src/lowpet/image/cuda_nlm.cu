// The filter of nlm.py, with a thread for each voxel. `pixels` holds the image and the guide side by side, so that a
// neighbour takes one load. The guide is scaled so that the weight is exp(-difference^2).
struct alignas(8) Pixel { float value, guide; };

extern "C" __global__ void guided_nlm(
    const Pixel* __restrict__ pixels, float* __restrict__ out, int nx, int ny, int nz, int rx, int ry, int rz)
{
    const int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= nx * ny * nz) return;
    const int x = at / (ny * nz), y = at / nz % ny, z = at % nz;
    const int z_low = z < rz ? -z : -rz, z_high = nz - 1 - z < rz ? nz - 1 - z : rz;
    const float own = pixels[at].guide;
    float total = 0.0f, weights = 0.0f;
    for (int i = x < rx ? 0 : x - rx; i <= x + rx && i < nx; ++i)
        for (int j = y < ry ? 0 : y - ry; j <= y + ry && j < ny; ++j) {
            const Pixel* line = pixels + (i * ny + j) * nz + z;
            for (int k = z_low; k <= z_high; ++k) {
                const Pixel near = line[k];
                const float weight = __expf(-(near.guide - own) * (near.guide - own));
                total += weight * near.value;
                weights += weight;
            }
        }
    out[at] = total / weights;
}
