"""Reconstructed scans of varied phantoms, at any dose and as any software might give them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lowpet.image.gaussian import smooth
from lowpet.image.image import Image
from lowpet.image.masks import bulk_level
from lowpet.image.resample import resample_like, rescale
from lowpet.methods.keepnet.phantoms import Head, VariedPhantom
from lowpet.methods.reconstruction.em import Osem
from lowpet.runtime.device import Device
from lowpet.simulate import BLUR_MM
from lowpet.simulate.poisson import expected_scan, realisation

_COUNTS = 0.7e6, 2e6, 40e6, 400e6  # the ends of the range, and of the part that holds most scans


def _reconstruction(rng: np.random.Generator) -> Osem:
    choice = rng.random()
    if choice < 0.7:
        return Osem()
    if choice < 0.8:
        return Osem(iterations=int(rng.integers(8, 22)), psf_mm=4.5)
    return Osem(
        iterations=int(rng.integers(3, 7)), subsets=int(rng.choice([14, 21])), psf_mm=max(rng.uniform(-4, 5), 0)
    )


def _exported(pet: Image, truth: Image, rng: np.random.Generator) -> Image:
    """As other software might give it: smoothed, on larger voxels, or with noise that is not EM's."""
    if rng.random() < 0.3:
        sharp = smooth(truth.data, rng.uniform(2, 7), pet.voxel_mm)
        level, even = bulk_level(sharp), rng.choice([0.0, 0.0, 1.0, rng.random()])
        sigma = np.exp(rng.uniform(np.log(0.05), 0)) * np.sqrt(level * (even * level + (1 - even) * sharp))
        noise = smooth(rng.standard_normal(sharp.shape, np.float32), max(rng.uniform(-4, 5), 0), pet.voxel_mm)
        pet = pet.with_data((sharp + sigma * noise / noise.std()).clip(min=rng.choice([0, -np.inf])).astype(np.float32))
    elif rng.random() < 0.75:
        pet = pet.with_data(smooth(pet.data, rng.uniform(2, 6), pet.voxel_mm))
    if rng.random() < 0.5:
        pet = resample_like(rescale(pet, rng.uniform([2.1, 2.0], [4.4, 5.0])[[0, 0, 1]]), pet)
    return pet


def varied_scans(head: Head, rng: np.random.Generator, device: Device) -> Iterator[dict[str, Image]]:
    """Without end: `pet`, `truth`, `mr` and `regions`. Every third is another form of the one before."""
    while True:
        for twice in (False, True):
            phantom, method = VariedPhantom(head, rng), _reconstruction(rng)
            counts = float(np.exp(np.interp(rng.random(), [0, 0.12, 0.78, 1], np.log(_COUNTS))))
            blur_mm = BLUR_MM if rng.random() < 0.6 else rng.uniform(3, 6)
            scan = expected_scan(phantom.pet, phantom.mu, counts, "dose" if rng.random() < 0.3 else "time", blur_mm)
            scan = realisation(scan, int(rng.integers(1 << 32)))
            assert scan.scatter is not None
            scan = replace(scan, scatter=scan.scatter.scaled(rng.normal(1, 0.03)))  # as an estimate would be off
            pet, early = method.run(scan, device, [int(rng.integers(2, min(method.iterations, 5) + 1))] * twice)
            for image in [pet, *(_exported(frame, phantom.pet, rng) for frame in (early.frames() if early else ()))]:
                yield {"pet": image, "truth": phantom.pet, "mr": phantom.mr(), "regions": phantom.regions}
