"""Heads as tissue labels."""

from enum import IntEnum

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lowpet.image.gaussian import blur, smooth
from lowpet.image.resample import rescale
from lowpet.image.volume import Volume


class Tissue(IntEnum):
    """BrainWeb's classes."""

    AIR = 0
    CSF = 1
    GREY = 2
    WHITE = 3
    FAT = 4
    MUSCLE = 5
    SKIN = 6
    SKULL = 7
    VESSEL = 8
    AROUND_FAT = 9
    DURA = 10
    MARROW = 11


_SHAPE = (192, 232, 200)  # of a warped head, in 1 mm voxels
_WARP_MM, _WARP_SPACING_MM = 3.0, 24.0


def _mni152_head(rng: np.random.Generator) -> Volume:
    """The MNI152 brain, inside shells of fluid, skull and scalp whose thickness is drawn at random."""
    from nilearn import datasets  # slow to import

    images = datasets.load_mni152_gm_template(resolution=1), datasets.load_mni152_wm_template(resolution=1)
    grey, white = (np.pad(image.get_fdata(dtype=np.float32), 16) for image in images)
    affine = images[0].affine.copy()
    affine[:3, 3] -= 16
    outline = ndimage.binary_fill_holes(blur(grey + white, 8.0, 1.0)[::2, ::2, ::2] > 0.4)
    coarse = Volume(ndimage.distance_transform_edt(~outline, 2.0), np.diag([2.0, 2.0, 2.0, 1.0]))
    depth_mm = smooth(rescale(coarse, 1.0).data, 3.0, 1.0)[: grey.shape[0], : grey.shape[1], : grey.shape[2]]
    shells = np.array([Tissue.CSF, Tissue.SKULL, Tissue.SKIN, Tissue.AIR], np.uint8)
    labels = shells[np.digitize(depth_mm, np.cumsum(rng.uniform([2.0, 5.0, 4.0], [3.0, 7.0, 6.0])))]
    brain = grey + white > 0.5
    labels[brain] = np.where(grey > white, Tissue.GREY, Tissue.WHITE)[brain]
    return Volume(labels, affine)


def warped_mni152(rng: np.random.Generator) -> Volume:
    """A head of 1 mm labels near the origin: the one template at a random size, pose and smooth warp."""
    head = _mni152_head(rng)
    centre = np.argwhere(head.data[::4, ::4, ::4]).mean(axis=0) * 4
    linear = Rotation.from_rotvec(rng.uniform(-6, 6, 3), degrees=True).as_matrix() * rng.uniform(1.05, 1.15, 3)
    offsets = np.indices(_SHAPE, np.float32) - (np.array(_SHAPE, np.float32)[:, None, None, None] - 1) / 2
    source = np.tensordot(linear.astype(np.float32), offsets, 1) + centre.astype(np.float32)[:, None, None, None]
    knots = np.array(_SHAPE) // int(_WARP_SPACING_MM)
    for coordinate in source:
        field = Volume(rng.normal(0, _WARP_MM, knots), np.diag([*(_SHAPE / knots), 1.0]))
        coordinate += smooth(rescale(field, 1.0).data, _WARP_SPACING_MM / 2, 1.0)
    affine = np.eye(4)
    affine[:3, 3] = rng.uniform(-8, 8, 3) - (np.array(_SHAPE) - 1) / 2
    return Volume(ndimage.map_coordinates(head.data, source, order=0), affine, {"Anatomy": "warped MNI152 2009a"})
