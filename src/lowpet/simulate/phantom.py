"""Uptake, T1 and attenuation images from tissue labels, after the thesis (section 3.2.1.1)."""

from dataclasses import dataclass

import numpy as np

from lowpet.image.gaussian import SIGMA_PER_FWHM, smooth
from lowpet.image.image import Image
from lowpet.image.regions import Region
from lowpet.image.resample import resample
from lowpet.runtime.errors import InputError
from lowpet.scanner.geometry import Geometry
from lowpet.scanner.orientation import scanner_to_ras
from lowpet.scanner.rings import MMR, MMR_VOXEL_MM, Scanner
from lowpet.simulate import UptakePattern
from lowpet.simulate.anatomy import BRAIN_TISSUES, Tissue
from lowpet.simulate.lesions import Lesion, deep_voxels

WHITE_MATTER_BQ_PER_ML = 5000.0

_UPTAKE = {  # relative to white matter
    "fdg": {Tissue.GREY: 4.0, Tissue.WHITE: 1.0, Tissue.SKIN: 0.5},
    "amyloid": {Tissue.GREY: 66 / 29, Tissue.WHITE: 1.0, Tissue.SKIN: 35 / 29},
}
# T1 intensity, and mu in 1/cm.
_SOFT = (0.0, 0.0975)
_BONE = (48.0, 0.13)
_TISSUES = {
    Tissue.AIR: (0.0, 0.0),
    Tissue.CSF: (48.0, 0.0975),
    Tissue.GREY: (106.0, 0.0975),
    Tissue.WHITE: (154.0, 0.0975),
    Tissue.SKIN: (92.0, 0.0975),
    Tissue.SKULL: _BONE,
    Tissue.DURA: _BONE,
    Tissue.MARROW: _BONE,
}
_LESION_DIAMETER_MM, _LESION_BLUR_MM = (5.0, 15.0), (0.0, 2.5)
_LESION_UPTAKE = {Region.HOT: (6.0, 8.0), Region.COLD: (0.0, 0.5)}


@dataclass(frozen=True, eq=False)
class Phantom:
    """Images on one grid in patient coordinates. Lesions show in the PET alone."""

    pet: Image  # Bq/mL
    t1: Image
    mu: Image  # 1/cm
    regions: Image  # Region


def tissue_table(tracer: UptakePattern) -> np.ndarray:
    """A row for each Tissue: uptake, T1 and mu."""
    return np.array([(_UPTAKE[tracer].get(tissue, 0), *_TISSUES.get(tissue, _SOFT)) for tissue in Tissue], np.float32)


def grid_for(labels: Image, scanner: Scanner = MMR) -> Image:
    """Zeros on the smallest scanner grid that holds the head, which lies head first and supine."""
    to_ras = scanner_to_ras("HFS")
    head_mm = labels.moved(np.linalg.inv(to_ras)).world_mm(np.argwhere(labels.data[::2, ::2, ::2]) * 2)
    geometry = Geometry.around(scanner, head_mm[:, :2], MMR_VOXEL_MM, to_ras)
    return geometry.to_image(np.zeros(geometry.grid.shape, np.float32), labels.facts)


def on_scanner_grid(pet: Image, mu: Image | None, scanner: Scanner) -> tuple[Image, Image]:
    """Any activity and mu-map in patient coordinates. What lies beyond the scanner's ends is left out."""
    to_ras, given = scanner_to_ras("HFS"), [pet, mu] if mu else [pet]
    filled = [
        each.moved(np.linalg.inv(to_ras)).world_mm(np.argwhere(each.data > 1e-3 * each.data.max())) for each in given
    ]
    geometry = Geometry.around(scanner, np.concatenate(filled)[:, :2], MMR_VOXEL_MM, to_ras)
    blank = geometry.to_image(np.zeros(geometry.grid.shape, np.float32))
    images = [resample(each, blank.shape, blank.affine, boxes=True).data.clip(min=0) for each in given]
    first, second, *_ = (
        geometry.to_image(geometry.to_array(blank.with_data(image))) for image in [*images, blank.data]
    )
    return first, second


def textured(image: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    noise = smooth(rng.random(image.shape, np.float32), 1 / SIGMA_PER_FWHM, 1.0)
    return np.asarray(image * np.maximum(1 + strength * (2 * noise - 1), 0))


def make_phantom(
    labels: Image,
    rng: np.random.Generator,
    hot_lesions: int = 6,
    cold_lesions: int = 2,
    tracer: UptakePattern = "fdg",
    scanner: Scanner = MMR,
) -> Phantom:
    labels = labels.reoriented()
    blank = grid_for(labels, scanner)

    def on_grid(fine: np.ndarray) -> np.ndarray:
        return resample(labels.with_data(fine), blank.shape, blank.affine).data

    uptake, t1, mu = (on_grid(column[labels.data]) for column in tissue_table(tracer).T)
    uptake, t1 = textured(uptake, 1.5, rng), textured(t1, 1.0, rng)
    regions = np.where(on_grid(np.isin(labels.data, BRAIN_TISSUES)) > 0.5, Region.BRAIN, Region.OUTSIDE)
    regions = regions.astype(np.uint8)
    _add_lesions(blank.with_data(uptake), regions, [Region.HOT] * hot_lesions + [Region.COLD] * cold_lesions, rng)
    return Phantom(
        pet=blank.with_data(uptake * np.float32(WHITE_MATTER_BQ_PER_ML)).with_facts(Units="Bq/mL", TracerName=tracer),
        t1=blank.with_data(t1),
        mu=blank.with_data(mu).with_facts(Units="1/cm"),
        regions=blank.with_data(regions),
    )


def _add_lesions(uptake: Image, regions: np.ndarray, kinds: list[Region], rng: np.random.Generator) -> None:
    """Spheres inside the brain and clear of each other, painted into `uptake` and `regions`."""
    voxel_mm = uptake.voxel_mm
    free = deep_voxels(regions == Region.BRAIN, voxel_mm)
    for number, kind in enumerate(kinds):
        if len(free) == 0:
            raise InputError(f"the brain has room for only {number} of {len(kinds)} lesions; ask for fewer")
        centre = rng.choice(free) + rng.uniform(-0.5, 0.5, 3)
        radius_mm, blur_mm = rng.uniform(*_LESION_DIAMETER_MM) / 2, rng.uniform(*_LESION_BLUR_MM)
        lesion = Lesion.around(uptake, centre, radius_mm, blur_mm)
        lesion.paint(uptake.data, rng.uniform(*_LESION_UPTAKE[kind]))
        regions[lesion.box][lesion.inside] = kind
        free = free[np.linalg.norm((free - centre) * voxel_mm, axis=1) > radius_mm + _LESION_DIAMETER_MM[1] / 2 + 6]
