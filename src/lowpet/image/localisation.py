"""Finding where a small MR image may lie in a PET image of much more of the body."""

from itertools import product

import numpy as np
from scipy import fft, ndimage
from scipy.spatial.transform import RigidTransform, Rotation

from lowpet.image.image import Image
from lowpet.image.masks import foreground
from lowpet.image.resample import coarsened, resample

_VOXEL_MM = 12.0
_HEAD_MM, _LONGER = 280.0, 1.25  # uptake is wide if it spans more than a head and neck, and this much more than the MR
_MARGIN_MM = 24.0  # round the MR's tissue
_PLACES, _APART_MM = 6, 60.0
_TILTS_DEGREES = (0, 0, 0), (-28, 0, 0), (28, 0, 0), (0, -28, 0), (0, 28, 0)  # turns about z change little


def _tissue(mr: Image) -> Image:
    return mr.with_data(mr.data >= mr.data.mean())


def _limits_mm(mask: Image, left_out: float, margin_mm: float = 0.0) -> np.ndarray:
    """(2, 3): the lowest and highest world coordinates in a mask, without this share of it at each end."""
    low, high = np.quantile(mask.world_mm(np.argwhere(mask.data)), [left_out, 1 - left_out], axis=0)
    return np.stack([low - margin_mm, high + margin_mm])


def _on_world_axes(image: Image, limits_mm: np.ndarray) -> tuple[Image, np.ndarray]:
    """The image in a box, and the share of each voxel that lies in the image's field of view."""
    shape = tuple(1 + np.ceil(np.ptp(limits_mm, axis=0) / _VOXEL_MM).astype(int))
    affine = np.diag([_VOXEL_MM, _VOXEL_MM, _VOXEL_MM, 1])
    affine[:3, 3] = limits_mm[0]
    return resample(image, shape, affine), resample(image.with_data(np.ones(image.shape)), shape, affine).data


def _classes(mr: Image, limits_mm: np.ndarray) -> Image:
    """0 in the air next to the tissue, 1 in its rim, 2 where it is dark inside, 3 where bright, and -1 elsewhere."""
    box, field = _on_world_axes(mr, limits_mm)
    least, middle = np.quantile(mr.data[_tissue(mr).data], [0, 0.5])
    tissue = ndimage.binary_fill_holes(box.data >= least)
    classes = tissue + ndimage.binary_erosion(tissue | (field < 0.5)) * (1 + (box.data > middle)) * tissue
    return box.with_data(np.where((field > 0.99) & ndimage.binary_dilation(tissue, iterations=2), classes, -1))


def _correlation_ratios(values: np.ndarray, weights: np.ndarray, templates: list[np.ndarray]) -> np.ndarray:
    """(template, x, y, z): how well each template's classes predict the values, with its last voxel at (x, y, z).

    The correlation ratio (Roche et al. 1998) asks no likeness of contrast. It is the variance between the classes'
    means over the whole variance, here times the overlap, since a small one can agree by chance. Every sum in it is a
    correlation, so the FFT gives it for all shifts at once.
    """
    size = [fft.next_fast_len(a + b - 1, real=True) for a, b in zip(values.shape, templates[0].shape, strict=True)]
    ones, sums, squares = (fft.rfftn(weights * values**power, size) for power in range(3))
    ratios = []
    for classes in templates:
        masks = np.stack([fft.rfftn(np.flip(classes == k).astype(np.float32), size) for k in range(4)])
        counts, totals = (fft.irfftn(masks * each, size, (1, 2, 3)) for each in (ones, sums))
        common = totals.sum(axis=0) ** 2 / (overlap := counts.sum(axis=0)).clip(min=1)
        between = (totals**2 / counts.clip(min=1)).sum(axis=0) - common
        whole = fft.irfftn(masks.sum(axis=0) * squares, size) - common
        ratios.append(overlap * between / (whole + 0.05 * whole.max() + 1e-30))  # faint noise is not worth predicting
    return np.stack(ratios)


class Localiser:
    """Both images are in the patient's RAS. The MR needs voxels no finer than 6 mm."""

    def __init__(self, mr: Image, pet: Image) -> None:
        self._mr, coarse = mr, coarsened(pet, _VOXEL_MM)
        self._pet = coarse.with_data(np.sqrt(coarse.data.clip(min=0)))  # or a bladder would be all that counts
        self._body = coarse.with_data(foreground(self._pet))
        self._box_mm = _limits_mm(_tissue(mr), 0.001, _MARGIN_MM)

    @property
    def pet_is_wider(self) -> bool:
        """Whether the uptake goes on far beyond what the MR shows."""
        mr_mm, pet_mm = (np.ptp(_limits_mm(mask, 0.02), axis=0) for mask in (_tissue(self._mr), self._body))
        return bool((pet_mm > np.maximum(_HEAD_MM, _LONGER * mr_mm)).any())

    def around(self, pet: Image, mr_to_pet: RigidTransform) -> Image:
        """The part of a PET image that lies round the MR's tissue. It is empty if they do not meet."""
        corners_mm = mr_to_pet.apply(np.array(list(product(*self._box_mm.T))))
        corners = np.linalg.solve(pet.affine[:3, :3], (corners_mm - pet.affine[:3, 3]).T)
        low, high = (np.clip(np.ceil(end), 0, pet.shape).astype(int) for end in (corners.min(1), corners.max(1)))
        affine = pet.affine.copy()
        affine[:3, 3] = pet.world_mm(low)
        return Image(np.ascontiguousarray(pet.data[*map(slice, low, high, strict=True)]), affine)

    def places(self) -> list[RigidTransform]:
        """Of all shifts of the MR, at a few tilts, those under which it best predicts the PET. They lie apart."""
        centre_mm = self._box_mm.mean(axis=0)
        tilts = Rotation.from_rotvec(_TILTS_DEGREES, degrees=True)
        centred = RigidTransform.from_rotation(tilts) * RigidTransform.from_translation(-centre_mm)
        box_mm = self._box_mm - centre_mm
        templates = [_classes(self._mr.moved(pose), box_mm) for pose in centred.as_matrix()]
        pet, field = _on_world_axes(self._pet, _limits_mm(self._body, 0, 2 * _MARGIN_MM))
        values = np.square(pet.data / np.maximum(field, 1e-3))
        # Saturated, so that hot organs count for less than the step from air to body.
        values /= values + np.median(self._pet.data[self._body.data]) ** 2 + 1e-30
        ratios = _correlation_ratios(values, field, [template.data for template in templates])
        ratio = ratios.max(axis=0)
        peaks = np.argwhere((ratio == ndimage.maximum_filter(ratio, round(_APART_MM / _VOXEL_MM) | 1)) & (ratio > 0))
        last_mm = templates[0].world_mm(np.array(templates[0].shape) - 1)
        return [
            RigidTransform.from_translation(pet.world_mm(peak) - last_mm) * centred[int(ratios[:, *peak].argmax())]
            for peak in peaks[np.argsort(-ratio[*peaks.T], kind="stable")[:_PLACES]]
        ]
