"""An image and where it lies."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
lazy from nibabel import orientations

lazy from lowpet.formats.images import write_image
lazy from lowpet.image.preview import three_planes_png

MOST_VOXELS = 1 << 30  # in an image or a series


@dataclass(frozen=True, eq=False)
class Image:
    """Voxels (i, j, k) or (i, j, k, frame), an affine from indices to mm, and the sidecar's facts about them.

    World coordinates are the patient's RAS unless the code that holds the volume says otherwise.

    `missing` has the shape of `data`, and marks the voxels that were NaN in the file. They are read as 0, and are
    written as NaN again. The mask follows the voxels through these methods; an image on a new grid has none.
    """

    data: np.ndarray
    affine: np.ndarray
    facts: dict[str, Any] = field(default_factory=dict)
    missing: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.data.shape[0], self.data.shape[1], self.data.shape[2]

    @property
    def voxel_mm(self) -> np.ndarray:
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    def __repr__(self) -> str:
        size, voxel = "x".join(map(str, self.data.shape)), " x ".join(f"{mm:.3g}" for mm in self.voxel_mm)
        return f"<Image of {size} voxels of {voxel} mm, in {self.facts.get('Units', 'unknown units')}>"

    def _repr_png_(self) -> bytes:
        """What a notebook shows."""
        upright = self.mean_frame().reoriented()
        return three_planes_png(upright.data, upright.voxel_mm)

    def save(self, path: str | Path) -> None:
        """As NIfTI, with the facts in a JSON sidecar beside it."""
        write_image(self, path)

    def frames(self) -> Iterator[Image]:
        """The three-dimensional volumes that this one holds."""
        for index in np.ndindex(self.data.shape[3:]):
            missing = None if self.missing is None else self.missing[:, :, :, *index]
            yield replace(self, data=self.data[:, :, :, *index], missing=missing)

    def mean_frame(self) -> Image:
        """A series as one image, with each frame weighted by its length if that is known.

        A voxel that some frames lack is the mean of the others.
        """
        if self.data.ndim == 3:
            return self
        lengths = np.ravel(self.facts.get("FrameDuration", []))
        weights = lengths if len(lengths) == self.data.shape[3] else np.ones(self.data.shape[3])
        shares = (weights / weights.sum()).astype(np.float32)
        if self.missing is None:
            return self.with_data(self.data @ shares)
        present = ~self.missing
        total = np.einsum("ijkt,ijkt,t->ijk", self.data, present, shares)
        weight = np.einsum("ijkt,t->ijk", present, shares)
        return self.with_data(total / np.where(weight > 0, weight, 1))

    def with_data(self, data: np.ndarray) -> Image:
        """Other values. With another number of frames, only the voxels that every frame lacked stay missing."""
        if self.missing is None or data.shape == self.missing.shape:
            return replace(self, data=data)
        if data.shape[:3] != self.shape:
            return replace(self, data=data, missing=None)
        always = self.missing.all(axis=tuple(range(3, self.missing.ndim)))
        return replace(self, data=data, missing=np.broadcast_to(always.T, data.shape[::-1]).T)

    def with_facts(self, **facts: Any) -> Image:
        return replace(self, facts=self.facts | facts)

    def moved(self, transform: np.ndarray) -> Image:
        """The same voxels after a 4x4 transform of the world."""
        return replace(self, affine=transform @ self.affine)

    def world_mm(self, indices: np.ndarray) -> np.ndarray:
        """(..., 3) voxel indices to coordinates."""
        return np.asarray(indices @ self.affine[:3, :3].T + self.affine[:3, 3])

    def same_grid(self, other: Image) -> bool:
        return self.shape == other.shape and np.allclose(self.affine, other.affine, atol=1e-3)

    def reoriented(self, like: np.ndarray | None = None) -> Image:
        """Axes swapped and flipped to follow those of another affine, by default the world's. No value changes."""
        wanted = orientations.io_orientation(np.eye(4) if like is None else like)
        change = orientations.ornt_transform(orientations.io_orientation(self.affine), wanted)
        data = np.ascontiguousarray(orientations.apply_orientation(self.data, change))
        missing = None if self.missing is None else orientations.apply_orientation(self.missing, change)
        affine = self.affine @ orientations.inv_ornt_aff(change, self.shape)
        return replace(self, data=data, affine=affine, missing=missing)
