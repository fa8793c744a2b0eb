"""Operations on images, beside NumPy, SciPy and scikit-image."""

from functools import partial

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation
from skimage import metrics, restoration
from timing import SHAPES, VOXEL_MM, row, seconds

from lowpet import Image
from lowpet.evaluate.metrics import ssim_map
from lowpet.image.gaussian import SIGMA_PER_FWHM, blur, gaussian_taps
from lowpet.image.nlm import guided_nlm
from lowpet.image.resample import resample
from lowpet.image.richardson_lucy import deconvolved
from lowpet.image.total_variation import total_variation

KERNEL, SIGMA = np.einsum("i,j,k->ijk", *gaussian_taps(4.5, VOXEL_MM)), SIGMA_PER_FWHM * 4.5 / np.array(VOXEL_MM)
TURN = np.eye(4)
TURN[:3, :3] = Rotation.from_rotvec([0.1, 0.05, 0.2]).as_matrix()


def numpy_nlm(image, guide, omega, width):
    """Whole-array float32 operations, one pass for each offset in the box."""
    values, guides, inside = (np.pad(each, width // 2) for each in (image, guide, np.ones_like(image)))
    total, weights = np.zeros((2, *image.shape), np.float32)
    for corner in np.ndindex(width, width, width):
        box = tuple(map(slice, corner, np.add(corner, image.shape), strict=True))
        weight = np.exp((guides[box] - guide) ** 2 * np.float32(-0.5 / omega**2)) * inside[box]
        total += weight * values[box]
        weights += weight
    return total / weights


STAGES = {  # ours and the peer's, from an image and a second one
    ("Gaussian, 4.5 mm", "SciPy"): (
        lambda a, b: blur(a, 4.5, VOXEL_MM),
        lambda a, b: ndimage.gaussian_filter(a, SIGMA, mode="constant"),
    ),
    ("Resampling", "SciPy"): (
        lambda a, b: resample(Image(a, np.eye(4)), a.shape, TURN),
        lambda a, b: ndimage.affine_transform(a, TURN, order=1),
    ),
    ("SSIM", "scikit-image"): (
        lambda a, b: ssim_map(a, Image(b, np.diag([*VOXEL_MM, 1])), 1.0),
        lambda a, b: metrics.structural_similarity(a, b, data_range=1, gaussian_weights=True, sigma=SIGMA[0]),
    ),
    ("NLM, width 5", "NumPy"): (lambda a, b: guided_nlm(a, b, 0.5, 5), lambda a, b: numpy_nlm(a, b, 0.5, 5)),
    ("TV, 60 steps", "scikit-image"): (
        lambda a, b: total_variation(a, 0.1, 1.0),
        lambda a, b: restoration.denoise_tv_chambolle(a, 0.1, eps=0, max_num_iter=60),
    ),
    ("Richardson-Lucy, 10 steps", "scikit-image"): (
        lambda a, b: deconvolved(a, 4.5, VOXEL_MM, 10),
        lambda a, b: restoration.richardson_lucy(a, KERNEL, 10, clip=False),
    ),
}
for (stage, peer), (ours, theirs) in STAGES.items():
    for shape in SHAPES:
        images = np.random.default_rng(0).random((2, *shape), np.float32)
        peer_s = seconds(partial(theirs, *images), 0 if shape == SHAPES[-1] else 2)
        row(stage, shape, seconds(partial(ours, *images), 3), peer, peer_s)
