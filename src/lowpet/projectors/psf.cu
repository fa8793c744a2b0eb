// Convolution along one axis, with zeros beyond the edges. Neighbours along it are `stride` apart; it has `size` voxels.
extern "C" __global__ void convolve(
    const float* __restrict__ image, float* __restrict__ out, int voxels, int stride, int size,
    const float* __restrict__ taps, int radius)
{
    const int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= voxels) return;
    const int position = at / stride % size;
    const int low = position < radius ? -position : -radius;
    const int high = size - 1 - position < radius ? size - 1 - position : radius;
    float total = 0.0f;
    for (int n = low; n <= high; ++n) total += taps[radius + n] * image[at + n * stride];
    out[at] = total;
}
