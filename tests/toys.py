"""A small ball of grey and white matter, to learn from in seconds."""

import numpy as np
from helpers import centred_grid

from lowpet import Volume
from lowpet.image.gaussian import smooth
from lowpet.methods._denoiser import Example, Inputs

AFFINE, COORDINATES = centred_grid((28, 30, 26), 2.08626)
INSIDE = np.linalg.norm(COORDINATES, axis=0) < 24


def example(seed):
    rng = np.random.default_rng(seed)
    grey = smooth(rng.normal(size=INSIDE.shape), 6.0, 1.0) > 0
    truth = np.float32(1000) * INSIDE * (1 + 3 * grey)
    pets = [rng.poisson(smooth(truth, fwhm_mm, 2.0) / 600) * np.float32(600) for fwhm_mm in (4.0, 2.0)]
    volumes = [Volume(array.astype(np.float32), AFFINE) for array in (*pets, INSIDE * (150 - 50 * grey))]
    return Example(f"s{seed}", Inputs(tuple(volumes[:2]), volumes[2]), truth.astype(np.float32), INSIDE)


TRAIN, VALIDATION, TEST = [example(0), example(1)], [example(2)], example(3)


def error(image):
    return np.linalg.norm((image - TEST.target)[INSIDE]) / np.linalg.norm(TEST.target[INSIDE])
