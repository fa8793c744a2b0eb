"""NLM, total variation and Richardson-Lucy on a head-sized image, against NumPy and scikit-image."""

import numpy as np
from skimage import restoration
from timing import HEAD_GRID, VOXEL_MM, seconds

from lowpet.image.gaussian import gaussian_taps
from lowpet.image.nlm import guided_means
from lowpet.image.richardson_lucy import deconvolved
from lowpet.image.total_variation import total_variation

IMAGE, GUIDE = np.random.default_rng(0).random((2, *HEAD_GRID.shape), np.float32)


def numpy_nlm(omega, width):
    """Whole-array float32 operations, one pass for each offset in the box."""
    image, guide, inside = (np.pad(each, width // 2) for each in (IMAGE, GUIDE, np.ones_like(IMAGE)))
    total, weights = np.zeros((2, *IMAGE.shape), np.float32)
    for corner in np.ndindex(width, width, width):
        box = tuple(map(slice, corner, np.add(corner, IMAGE.shape)))
        weight = np.exp((guide[box] - GUIDE) ** 2 * np.float32(-0.5 / omega**2)) * inside[box]
        total += weight * image[box]
        weights += weight
    return total / weights


KERNEL = np.einsum("i,j,k->ijk", *gaussian_taps(4.5, VOXEL_MM))
PAIRS = {
    "NLM, width 5": (lambda: guided_means(IMAGE, GUIDE, 0.5, 5), lambda: numpy_nlm(0.5, 5)),
    "NLM, width 7": (lambda: guided_means(IMAGE, GUIDE, 0.5, 7), lambda: numpy_nlm(0.5, 7)),
    "TV, 60 steps": (
        lambda: total_variation(IMAGE, 0.1, 1.0),
        lambda: restoration.denoise_tv_chambolle(IMAGE, 0.1, eps=0, max_num_iter=60),
    ),
    "Richardson-Lucy, 10 steps": (
        lambda: deconvolved(IMAGE, 4.5, VOXEL_MM, 10),
        lambda: restoration.richardson_lucy(IMAGE, KERNEL, 10, clip=False),
    ),
}
for name, (ours, peer) in PAIRS.items():
    own_s, peer_s = seconds(ours), seconds(peer, 1)
    difference = np.abs(ours() - peer())[30:-30, 30:-30, 30:-30].max()
    print(f"{name}: {own_s:.3f} s against {peer_s:.2f} s, {peer_s / own_s:.1f}x; largest difference {difference:.1g}")
