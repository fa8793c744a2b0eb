"""Telling the patient from the table and coils in a set of mu-maps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from lowpet.corrections.attenuation import WATER_PER_CM
from lowpet.image.gaussian import blur
from lowpet.image.image import Image
from lowpet.image.masks import bounding_box, bulk_level, grow
from lowpet.image.resample import resample, resample_like
from lowpet.scanner.rings import Scanner

_VOXEL_MM = 4.0
_BEYOND_MM = 40.0  # how far past the scanner's ends a map is kept, so that it can be moved
_MATTER_PER_CM = 0.012  # lung is more, and a mattress less
_THICK_VOXELS = 7  # across a part of a patient; hardware is thinner, or hollow
_FLAT = 4  # a slab that is this many times wider than thick is a table
_HARDWARE_CM = 0.2  # the least mu times cross-section that counts as hardware; a head holder has about 1
_HEAD_CM2 = 100, 400  # a head's largest cross-section


def continued(volume: Image, scanner: Scanner) -> Image:
    """With its end slices repeated where it stops at an end of the scanner, as a map on the image's grid does."""
    axis = int(np.abs(volume.affine[2, :3]).argmax())
    faces = np.tile((np.array(volume.shape) - 1) / 2, (2, 1))
    faces[:, axis] = -0.5, volume.shape[axis] - 0.5
    spare_mm = np.abs(volume.world_mm(faces)[:, 2]) - scanner.rings * scanner.ring_pitch_mm / 2
    slices = np.where(spare_mm > -_VOXEL_MM, np.ceil((_BEYOND_MM - spare_mm).clip(0) / volume.voxel_mm[axis]), 0)
    widths, back = np.zeros((3, 2), int), np.eye(4)
    widths[axis], back[axis, 3] = slices, -slices[0]
    return Image(np.pad(volume.data, widths, "edge"), volume.affine @ back) if slices.any() else volume


def _box(maps: list[Image], scanner: Scanner) -> tuple[tuple[int, ...], np.ndarray]:
    """The shape and affine of a grid round all matter in the scanner, with room for the lines that pass it by."""
    corners_mm = [np.zeros((1, 3))]
    for volume in maps:
        if (matter := volume.data > _MATTER_PER_CM).any():
            edges = [(part.start - 0.5, part.stop - 0.5) for part in bounding_box(matter)]
            corners_mm.append(volume.world_mm(np.stack(np.meshgrid(*edges), axis=-1).reshape(-1, 3)))
    reach_mm = np.array([scanner.radius_mm] * 2 + [scanner.rings * scanner.ring_pitch_mm / 2 + _BEYOND_MM])
    points_mm = np.concatenate(corners_mm)
    low, high = np.clip([points_mm.min(axis=0) - 20, points_mm.max(axis=0) + 20], -reach_mm, reach_mm)
    affine = np.diag([_VOXEL_MM] * 3 + [1])
    affine[:3, 3] = low + _VOXEL_MM / 2
    return tuple(np.ceil((high - low) / _VOXEL_MM).astype(int)), affine


def _thick(per_cm: np.ndarray) -> np.ndarray:
    """The parts that are neither thin nor flat, with the ears and nose that stand out from them."""
    size = (_THICK_VOXELS, _THICK_VOXELS, 1)
    core = ndimage.minimum_filter(per_cm > _MATTER_PER_CM, size, mode="constant")
    labels = ndimage.label(core)[0]
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        widths = [part.stop - part.start + _THICK_VOXELS for part in box[:2]]
        if max(widths) > _FLAT * min(widths):
            core[box] &= labels[box] != number
    return grow(ndimage.maximum_filter(core, size), 3)


@dataclass(frozen=True, eq=False)
class Parts:
    """Mu-maps on one coarse grid along the scanner's axes."""

    maps: list[Image]

    @classmethod
    def of(cls, maps: list[Image], scanner: Scanner) -> Parts:
        """From maps in scanner coordinates."""
        grid = _box(maps, scanner)
        return cls([resample(continued(volume, scanner), *grid) for volume in maps])

    def moved(self, to_scan: np.ndarray) -> Parts:
        """With the patient's maps moved by a 4x4 transform."""
        each = zip(self.maps, self.of_patient, strict=True)
        return Parts([resample_like(volume.moved(to_scan), volume) if own else volume for volume, own in each])

    @cached_property
    def total(self) -> Image:
        return self.maps[0].with_data(np.sum([volume.data for volume in self.maps], axis=0))

    @cached_property
    def main(self) -> int:
        """The number of the patient's map: the one with the most solid bulk."""
        bulk = [blur(volume.data[::2, ::2, ::2], 60.0, 2 * _VOXEL_MM).max() for volume in self.maps]
        return int(np.argmax(np.array(bulk) >= 0.9 * max(bulk)))

    @cached_property
    def inside(self) -> Image:
        """A mask that holds the patient, with a little to spare."""
        return self.maps[self.main].with_data(_thick(self.maps[self.main].data))

    @cached_property
    def of_patient(self) -> list[bool]:
        """For each map, whether it shows the patient; another than the main one may add bone, say."""
        shares = [volume.data[self.inside.data].sum() / max(volume.data.sum(), 1e-30) for volume in self.maps]
        return [bool(share > 0.7 or (n == self.main and share > 0)) for n, share in enumerate(shares)]

    @cached_property
    def patient(self) -> Image:
        total = sum(volume.data * own for volume, own in zip(self.maps, self.of_patient, strict=True))
        return self.inside.with_data(total * self.inside.data)

    @cached_property
    def hardware(self) -> Image:
        return self.inside.with_data((self.total.data - self.patient.data).clip(0))

    @cached_property
    def density_per_cm(self) -> float:
        """Of the patient's bulk; 0 if there is no patient."""
        return bulk_level(self.patient.data[::2, ::2, ::2])

    @cached_property
    def tissue(self) -> Image:
        """The share of each voxel that the patient fills. Fat counts as full; so do a body's lungs, but not sinuses."""
        shares = (self.patient.data / np.float32(min(self.density_per_cm or WATER_PER_CM, WATER_PER_CM))).clip(0, 1)
        in_plane = np.pad(np.ones((3, 3, 1), bool), [(0, 0), (0, 0), (1, 1)])
        labels = ndimage.label(np.pad(shares < 0.5, [(1, 1), (1, 1), (0, 0)], constant_values=True), in_plane)[0]
        filled = (labels != labels[:1, :1])[1:-1, 1:-1]
        of_body = filled.sum(axis=(0, 1)) * (_VOXEL_MM / 10) ** 2 > _HEAD_CM2[1]
        within = ndimage.minimum_filter(np.where(of_body, filled, shares >= 0.5), 3, mode="nearest")
        return self.patient.with_data(np.maximum(shares, within))

    @property
    def volume_ml(self) -> float:
        return float(self.tissue.data.sum() * (_VOXEL_MM / 10) ** 3)

    @property
    def has_hardware(self) -> bool:
        values = self.hardware.data
        by_slice_cm = (values * (values > _MATTER_PER_CM / 2)).sum(axis=(0, 1)) * (_VOXEL_MM / 10) ** 2
        return bool(np.sum(by_slice_cm > _HARDWARE_CM) * _VOXEL_MM > 50)

    @property
    def is_head_sized(self) -> bool:
        """Shoulders may show at one end."""
        areas_cm2 = self.tissue.data.sum(axis=(0, 1)) * (_VOXEL_MM / 10) ** 2
        return bool(areas_cm2.any() and _HEAD_CM2[0] < np.quantile(areas_cm2[areas_cm2 > 1], 0.7) < _HEAD_CM2[1])

    def repeated(self) -> tuple[int, int] | None:
        """The numbers of two maps, if one shows again what the other shows."""
        for second, one in enumerate(self.maps):
            for first, other in enumerate(self.maps[:second]):
                shared = np.minimum(one.data, other.data).sum()
                for own in (one.data > _MATTER_PER_CM / 4, other.data > _MATTER_PER_CM / 4):
                    if own.any() and shared > 0.6 * np.maximum(one.data, other.data)[own].sum():
                        return first, second
        return None
