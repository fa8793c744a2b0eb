"""What a scan without noise would show, worked out in image space."""

from lowpet.image.gaussian import blur
from lowpet.image.image import Image
from lowpet.image.richardson_lucy import deconvolved
from lowpet.simulate import BLUR_MM


def noise_free(truth: Image, iterations: int) -> Image:
    """The truth under the scanner's blur, and then this many Richardson-Lucy steps, which may be none."""
    image = blur(truth.data, BLUR_MM, truth.voxel_mm)
    if iterations:
        image = deconvolved(image, BLUR_MM, truth.voxel_mm, iterations)
    return truth.with_data(image).with_facts(Simulated=True)
