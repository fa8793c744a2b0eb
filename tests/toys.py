"""A small ball of grey and white matter, to learn from in seconds."""

from functools import cache

import numpy as np
from helpers import centred_grid, world

from lowpet import Grid, Image, Scanner
from lowpet.image.gaussian import smooth
from lowpet.methods._denoiser import Example, Inputs
from lowpet.methods.reconstruction.em import Osem
from lowpet.runtime.device import CPU
from lowpet.scanner.geometry import Geometry
from lowpet.scanner.orientation import scanner_to_ras
from lowpet.simulate.poisson import expected_scan, realisation

AFFINE, COORDINATES = centred_grid((28, 30, 26), 2.08626)
INSIDE = np.linalg.norm(COORDINATES, axis=0) < 24


def example(seed):
    rng = np.random.default_rng(seed)
    grey = smooth(rng.normal(size=INSIDE.shape), 6.0, 1.0) > 0
    truth = np.float32(1000) * INSIDE * (1 + 3 * grey)
    pets = [rng.poisson(smooth(truth, fwhm_mm, 2.0) / 600) * np.float32(600) for fwhm_mm in (4.0, 2.0)]
    volumes = [Image(array.astype(np.float32), AFFINE) for array in (*pets, INSIDE * (150 - 50 * grey))]
    return Example(f"s{seed}", Inputs(tuple(volumes[:2]), volumes[2]), truth.astype(np.float32), INSIDE)


TRAIN, VALIDATION, TEST = [example(0), example(1)], [example(2)], example(3)


def error(image):
    return np.linalg.norm((image - TEST.target)[INSIDE]) / np.linalg.norm(TEST.target[INSIDE])


RING = Scanner("toy", 12, 144, 9, 96, radius_mm=110.0, ring_pitch_mm=4.0, span=3, max_ring_difference=10)


@cache
def scanned(seed, counts=4e5):
    """The same kind of ball in a small scanner, with its counts and their plain reconstruction."""
    rng, geometry = (
        np.random.default_rng(seed),
        Geometry(RING, Grid((36, 36, 23), (2.5, 2.5, 2.0)), scanner_to_ras("HFS")),
    )
    blank = geometry.to_image(np.zeros(geometry.grid.shape, np.float32))
    inside = np.linalg.norm(world(blank.shape, blank.affine) / np.reshape([32, 28, 19], (3, 1, 1, 1)), axis=0) < 1
    grey = smooth(rng.normal(size=inside.shape), 6.0, 1.0) > 0
    truth, mu, mr = (
        blank.with_data(np.float32(inside * each)) for each in (1000 * (1 + 3 * grey), 0.096, 150 - 50 * grey)
    )
    scan = realisation(expected_scan(truth, mu, counts, scanner=RING), seed)
    plain = Osem(iterations=12, subsets=4).run(scan, CPU)[0]
    return Example(f"s{seed}", Inputs((plain,), mr), truth.data, inside, acquisition=lambda: scan)
