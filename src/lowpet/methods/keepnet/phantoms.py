"""Phantoms as unlike one another as heads, tracers and MR scanners are, for a network that is to serve them all."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from lowpet.image.gaussian import smooth
from lowpet.image.image import Image
from lowpet.image.masks import bounding_box
from lowpet.image.regions import Region
from lowpet.image.resample import resample_like
from lowpet.simulate.anatomy import BRAIN_TISSUES, Tissue
from lowpet.simulate.lesions import Lesion, random_field
from lowpet.simulate.phantom import WHITE_MATTER_BQ_PER_ML, grid_for, textured, tissue_table
from lowpet.simulate.warp import warped

_THESIS_SHARE = 0.3  # of the phantoms, whose tissues are nearly those of the standard one
_STRIATUM, _DEEP_GREY = (11, 50, 12, 51, 26, 58), (10, 49, 11, 50, 12, 51, 13, 52)  # FreeSurfer's labels
_SHAPE = (224, 264, 256)  # of a warped head, in 1 mm voxels

# The range of each tissue's value relative to white matter's.
_UPTAKE = {
    Tissue.CSF: (0, 0.25),
    Tissue.SKIN: (0.1, 1.2),
    Tissue.MUSCLE: (0.1, 2.0),
    Tissue.SKULL: (0, 0.4),
    Tissue.VESSEL: (0, 1.2),
    Tissue.MARROW: (0, 0.8),
}
_T1 = {
    Tissue.CSF: (0.05, 0.38),
    Tissue.GREY: (0.48, 0.82),
    Tissue.SKIN: (0.35, 0.9),
    Tissue.MUSCLE: (0.35, 0.7),
    Tissue.SKULL: (0.02, 0.3),
    Tissue.VESSEL: (0.1, 1.3),
    Tissue.MARROW: (0.2, 1.3),
}
_T2 = _T1 | {Tissue.CSF: (1.8, 3.2), Tissue.GREY: (1.15, 1.6)}
_FLAIR = _T1 | {Tissue.GREY: (1.1, 1.4)}


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _warped(labels: Image, rng: np.random.Generator) -> Image:
    """At a random size, pose and smooth warp, and mirrored half the time."""
    turn = Rotation.from_rotvec(rng.uniform(-1, 1, 3) * [14, 7, 7], degrees=True).as_matrix()
    linear = turn * rng.uniform(0.94, 1.1, 3) * [rng.choice([-1, 1]), 1, 1]
    warp_mm = rng.uniform(1, 3) * np.stack([random_field((33,) * 3, 32.0, np.full(3, 8.0), rng) for _ in range(3)])
    return warped(labels, _SHAPE, from_matvec(linear, rng.uniform(-1, 1, 3) * [4, 4, 25]), warp_mm)


@dataclass(frozen=True, eq=False)
class Head:
    """One anatomy, as parts that each have one tissue."""

    parts: Image  # indices into the next two
    tissue: np.ndarray
    label: np.ndarray  # the set's own

    @classmethod
    def of(cls, tissues: Image, labels: np.ndarray) -> Head:
        """From tissues, and labels on the same grid that divide them further."""
        codes = np.where(tissues.data > 0, labels, 0).astype(np.int32) * len(Tissue) + tissues.data
        used = np.union1d(0, np.flatnonzero(np.bincount(codes.ravel("K"))))
        index = np.zeros(used[-1] + 1, np.uint8)
        index[used] = np.arange(len(used))
        return cls(tissues.with_data(np.ascontiguousarray(index[codes])), used % len(Tissue), used // len(Tissue))


class VariedPhantom:
    """`pet`, `mu` and `regions` are fixed; each call of `mr` gives the same head in another MR scanner."""

    def __init__(self, head: Head, rng: np.random.Generator) -> None:
        self._head, self._rng, self._parts = head, rng, _warped(head.parts, rng)
        self._blank = grid_for(self._parts)
        self._field = partial(random_field, self._blank.shape, voxel_mm=self._blank.voxel_mm, rng=rng)
        self._standard = tissue_table("fdg" if rng.random() < 0.8 else "amyloid")[head.tissue]
        self._as_thesis = rng.random() < _THESIS_SHARE
        self._brain = self._on_grid(np.isin(head.tissue, BRAIN_TISSUES))
        self._skin = self._on_grid(head.tissue == Tissue.SKIN)
        uptake, regions = self._uptake(), np.where(self._brain > 0.5, Region.BRAIN, Region.OUTSIDE).astype(np.uint8)
        self._seen_in_mr = self._add_lesions(uptake, regions)
        self.pet = self._blank.with_data(uptake * np.float32(WHITE_MATTER_BQ_PER_ML)).with_facts(Units="Bq/mL")
        self.mu, self.regions = map(self._blank.with_data, (self._on_grid(self._standard[:, 2]), regions))

    def _on_grid(self, by_part: np.ndarray) -> np.ndarray:
        return resample_like(self._parts.with_data(by_part.astype(np.float32)[self._parts.data]), self._blank).data

    def _drawn(self, ranges: dict[Tissue, tuple[float, float]], sigma: float) -> np.ndarray:
        """A value for each part: its tissue's, and a factor of its own."""
        ranges = {Tissue.AIR: (0, 0), Tissue.WHITE: (1, 1)} | ranges
        values = np.array([self._rng.uniform(*ranges.get(tissue, ranges[Tissue.SKIN])) for tissue in Tissue])
        return np.asarray(values[self._head.tissue] * self._rng.lognormal(0, sigma, len(self._head.tissue)))

    def _uptake(self) -> np.ndarray:
        rng = self._rng
        if self._as_thesis:
            grey = np.where(self._head.tissue == Tissue.GREY, rng.uniform(0.85, 1.15), 1)
            return textured(self._on_grid(self._standard[:, 0] * grey), 1.5, rng)
        ratio = rng.uniform(2, 5) if rng.random() < 0.65 else _log_uniform(rng, 0.45, 2.2)
        values = self._drawn(_UPTAKE | {Tissue.GREY: (ratio, ratio)}, rng.uniform(0, 0.22))
        if rng.random() < 0.08:  # dopamine tracers
            values[np.isin(self._head.label, _STRIATUM)] *= rng.uniform(2, 5)
        elif rng.random() < 0.08:  # tracers that do not enter a healthy brain
            values[np.isin(self._head.tissue, BRAIN_TISSUES)] *= rng.uniform(0.1, 0.5)
        image = self._on_grid(values) * np.exp(rng.uniform(0, 0.25) * self._field(_log_uniform(rng, 12, 50)))
        if rng.random() < 0.3:  # whole regions of low uptake, whose borders no MR shows
            image *= 1 - rng.uniform(0.2, 0.6) * smooth(self._field(45.0) > 1, rng.uniform(3, 12), self._blank.voxel_mm)
        if rng.random() < 0.25:
            image = smooth(image, rng.uniform(1.5, 3), self._blank.voxel_mm)
        return textured(image, max(rng.uniform(-0.7, 1.3), 0), rng)

    def _add_lesions(self, uptake: np.ndarray, regions: np.ndarray) -> list[Lesion]:
        """Paints them, and returns those that an MR shows. Most of these have no effect on the uptake."""
        rng, seen = self._rng, []
        high = float(np.quantile(uptake[self._brain > 0.9], 0.75))
        places = np.argwhere(self._brain > 0.5), np.argwhere(self._skin > 0.9)
        for _ in range(rng.integers(20, 70)):
            choices = places[int(rng.random() < 0.06 and len(places[1]) > 0)]
            centre = choices[rng.integers(len(choices))] + rng.uniform(-0.5, 0.5, 3)
            radius_mm = (rng.uniform(5, 16) if rng.random() < 0.85 else _log_uniform(rng, 3.5, 40)) / 2
            lesion = Lesion.around(
                self._blank, centre, radius_mm, rng.uniform(0, 3), rng if rng.random() < 0.6 else None
            )
            if (regions[lesion.box][lesion.depth_mm > -3] > Region.BRAIN).any():
                continue
            kind = rng.choice([Region.HOT, Region.COLD, Region.MR_ONLY], p=[0.58, 0.24, 0.18])
            regions[lesion.box][lesion.inside] = kind
            if kind == Region.HOT:
                lesion.paint(
                    uptake, high * (rng.uniform(1.2, 2.6) if rng.random() < 0.8 else _log_uniform(rng, 0.8, 10))
                )
                if radius_mm > 9 and rng.random() < 0.3:  # a necrotic core
                    lesion.paint(uptake, high * rng.uniform(0, 0.5), rng.uniform(3, 6))
            elif kind == Region.COLD:
                lesion.paint(uptake, rng.uniform(0, 0.5) * (uptake[lesion.box] if rng.random() < 0.5 else min(high, 1)))
            if kind == Region.MR_ONLY or rng.random() < 0.15:
                seen.append(lesion)
        return seen

    def mr(self) -> Image:
        rng, voxel_mm = self._rng, self._blank.voxel_mm
        if self._as_thesis:
            image = self._on_grid(self._standard[:, 1] / self._standard[self._head.tissue == Tissue.WHITE, 1].max())
        else:
            values = self._drawn([_T1, _T2, _FLAIR][rng.choice(3, p=[0.88, 0.07, 0.05])], rng.uniform(0, 0.06))
            deep = np.isin(self._head.label, _DEEP_GREY)
            values[deep] += rng.uniform(0, 0.75, deep.sum()) * (1 - values[deep])  # they are paler than the cortex
            image = self._on_grid(values)
            image += rng.uniform(0, 1.6) * self._skin * (self._field(rng.uniform(5, 25)) > rng.uniform(-1, 1))  # fat
        for lesion in self._seen_in_mr:
            lesion.paint(image, rng.uniform(0.15, 0.85) if rng.random() < 0.7 else rng.uniform(1.15, 2))
        if self._as_thesis:
            return self._blank.with_data(textured(image, rng.uniform(0.8, 1.1), rng))
        image = smooth(textured(image, rng.uniform(0, 0.5), rng), max(rng.uniform(-2.5, 3.5), 0), voxel_mm)
        image *= np.exp(rng.uniform(0, 0.15) * self._field(80.0))
        noise = _log_uniform(rng, 0.005, 0.08) * rng.standard_normal((2, *image.shape), np.float32)
        image = np.hypot(image + noise[0], noise[1])
        if rng.random() < 0.08:  # with the skull stripped
            image *= smooth(self._brain, 6.0, voxel_mm) > 0.15
        if rng.random() < 0.2:  # a field of view that ends early
            image[..., : bounding_box(self._brain > 0.5)[2].start + rng.integers(20)] = 0
        return self._blank.with_data(image)
