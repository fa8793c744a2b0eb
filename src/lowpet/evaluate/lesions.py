"""How well an image keeps hot lesions."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from lowpet.image.image import Image
from lowpet.image.masks import grow
from lowpet.image.regions import Region

LESION_SCORES = "recovery_small_percent", "recovery_large_percent", "detection_auc"
_LARGE_MM = 10.0
_SEARCH_MM, _CLEAR_VOXELS = 20.0, 3


class HotLesions:
    """Recovery by size, and detection by an observer who rates a place by its highest voxel.

    The observer meets each lesion, and each 20 mm cube that is mostly brain and has none. The AUC is the chance that
    a lesion is rated above a cube.
    """

    def __init__(self, reference: Image, regions: np.ndarray) -> None:
        labels, count = ndimage.label(regions == Region.HOT)
        self._lesions = [np.flatnonzero(labels == number + 1) for number in range(count)]
        self._truth = np.array([reference.data.ravel()[voxels].mean() for voxels in self._lesions])
        volumes_mm3 = np.array([len(voxels) for voxels in self._lesions]) * reference.voxel_mm.prod()
        self._large = np.cbrt(6 * volumes_mm3 / np.pi) >= _LARGE_MM
        healthy = np.argwhere((regions != Region.OUTSIDE) & ~grow(regions == Region.HOT, _CLEAR_VOXELS))
        cubes = np.ravel_multi_index((healthy * reference.voxel_mm // _SEARCH_MM).astype(int).T, (1000,) * 3)
        order = np.argsort(cubes, kind="stable")
        _, self._starts, sizes = np.unique(cubes[order], return_index=True, return_counts=True)
        self._healthy = np.ravel_multi_index(healthy[order].T, regions.shape)
        self._full = sizes * reference.voxel_mm.prod() > _SEARCH_MM**3 / 2

    def __call__(self, realisations: Sequence[np.ndarray]) -> dict[str, float | None]:
        images = [image.ravel() for image in realisations]
        means = np.mean([[image[voxels].mean() for voxels in self._lesions] for image in images], axis=0)
        scores: dict[str, float | None] = {
            f"recovery_{name}_percent": float(100 * (means / self._truth)[chosen].mean()) if chosen.any() else None
            for name, chosen in (("small", ~self._large), ("large", self._large))
        }
        if not self._full.any():
            return scores | {"detection_auc": None}
        found = np.array([image[voxels].max() for image in images for voxels in self._lesions])
        false = np.concatenate(
            [np.maximum.reduceat(image[self._healthy], self._starts)[self._full] for image in images]
        )
        return scores | {"detection_auc": float(np.mean(np.sign(found[:, None] - false) + 1) / 2)}
