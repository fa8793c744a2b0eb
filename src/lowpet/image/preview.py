"""A quick look at an image, for notebooks."""

import io

import numpy as np
from PIL import Image as Pictures

_PIXEL_MM = 1.0
_WIDEST = 400  # pixels along one axis


def three_planes_png(data: np.ndarray, voxel_mm: np.ndarray) -> bytes:
    """Sagittal, coronal and axial slices of (R, A, S) voxels through their centre of mass, dark where they are high."""
    weights, extent_mm = data.clip(min=0) + np.float32(1e-30), voxel_mm * data.shape
    sums = [weights.sum(axis=tuple({0, 1, 2} - {axis}), dtype=float) for axis in range(3)]
    planes = [data.take(round(np.average(np.arange(len(each)), weights=each)), axis) for axis, each in enumerate(sums)]
    top = float(np.quantile(np.concatenate([plane.ravel() for plane in planes]), 0.999)) or 1.0
    pixels = np.ceil(extent_mm / max(_PIXEL_MM, extent_mm.max() / _WIDEST)).astype(int)
    sizes = [tuple(np.delete(pixels, axis).tolist()) for axis in range(3)]
    page, left = Pictures.new("L", (sum(width for width, _ in sizes), max(height for _, height in sizes)), 255), 0
    for plane, (width, height) in zip(planes, sizes, strict=True):
        grey = (255 * (1 - np.rot90(plane) / top).clip(0, 1)).astype(np.uint8)
        page.paste(Pictures.fromarray(grey).resize((width, height)), (left, (page.height - height) // 2))
        left += width
    page.save(file := io.BytesIO(), "png")
    return file.getvalue()
