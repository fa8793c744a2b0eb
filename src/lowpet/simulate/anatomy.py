"""Heads as tissue labels."""

from enum import IntEnum

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import RigidTransform, Rotation
lazy from nilearn import datasets

from lowpet.image.gaussian import blur, smooth
from lowpet.image.image import Image
from lowpet.image.masks import bounding_box
from lowpet.image.resample import rescale
from lowpet.runtime.errors import InputError
from lowpet.simulate.warp import warped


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


BRAIN_TISSUES = Tissue.GREY, Tissue.WHITE

# Labels under 100 are FreeSurfer's, and those over 500 are from the CHARM head atlas.
_SYNTHSEG = {
    Tissue.AIR: (0,),
    Tissue.CSF: (4, 5, 43, 44, 14, 15, 72, 24, 136, 137, 163, 164, 506),
    Tissue.GREY: (3, 42, 8, 47, 10, 49, 11, 50, 12, 51, 13, 52, 17, 53, 18, 54, 26, 58),
    Tissue.WHITE: (2, 41, 7, 46, 16, 28, 60, 25, 57, 85, 530, 512),
    Tissue.MUSCLE: (508,),
    Tissue.SKIN: (507, 509, 511),
    Tissue.SKULL: (515,),
    Tissue.VESSEL: (502, 514, 30, 62),
    Tissue.MARROW: (516,),
}
_SPINAL_CORD = 512
_SHAPE = (192, 232, 200)  # of a warped head, in 1 mm voxels
_WARP_MM, _WARP_SPACING_MM = 3.0, 24.0


def _mni152_head(rng: np.random.Generator) -> Image:
    """The MNI152 brain, inside shells of fluid, skull and scalp whose thickness is drawn at random."""
    images = datasets.load_mni152_gm_template(resolution=1), datasets.load_mni152_wm_template(resolution=1)
    grey, white = (np.pad(image.get_fdata(dtype=np.float32), 16) for image in images)
    affine = images[0].affine.copy()
    affine[:3, 3] -= 16
    outline = ndimage.binary_fill_holes(blur(grey + white, 8.0, 1.0)[::2, ::2, ::2] > 0.4)
    coarse = Image(ndimage.distance_transform_edt(~outline, 2.0), np.diag([2.0, 2.0, 2.0, 1.0]))
    depth_mm = smooth(rescale(coarse, 1.0).data, 3.0, 1.0)[: grey.shape[0], : grey.shape[1], : grey.shape[2]]
    shells = np.array([Tissue.CSF, Tissue.SKULL, Tissue.SKIN, Tissue.AIR], np.uint8)
    labels = shells[np.digitize(depth_mm, np.cumsum(rng.uniform([2.0, 5.0, 4.0], [3.0, 7.0, 6.0])))]
    brain = grey + white > 0.5
    labels[brain] = np.where(grey > white, Tissue.GREY, Tissue.WHITE)[brain]
    return Image(labels, affine)


def warped_mni152(rng: np.random.Generator) -> Image:
    """A head of 1 mm labels near the origin: the one template at a random size, pose and smooth warp."""
    head = _mni152_head(rng)
    centre_mm = head.world_mm(np.argwhere(head.data[::4, ::4, ::4]).mean(axis=0) * 4)
    linear = Rotation.from_rotvec(rng.uniform(-6, 6, 3), degrees=True).as_matrix() * rng.uniform(1.05, 1.15, 3)
    knots = np.array(_SHAPE) // int(_WARP_SPACING_MM)
    fields = (Image(rng.normal(0, _WARP_MM, knots), np.diag([*(_SHAPE / knots), 1.0])) for _ in range(3))
    warp_mm = np.stack([smooth(rescale(field, 1.0).data, _WARP_SPACING_MM / 2, 1.0) for field in fields])
    head = warped(head, _SHAPE, from_matvec(linear, centre_mm), warp_mm).with_facts(Anatomy="warped MNI152 2009a")
    return head.moved(RigidTransform.from_translation(rng.uniform(-8, 8, 3)).as_matrix())


def synthseg_tissues(labels: Image) -> Image:
    """A SynthSeg label map as tissues, without islands outside the head, and with its brain at the origin."""
    table = np.full(1 << 16, 255, np.uint8)
    for tissue, members in _SYNTHSEG.items():
        table[list(members)] = tissue
    tissues = table[labels.data]
    if tissues.max() == 255 or not np.isin(tissues, BRAIN_TISSUES).any():
        raise InputError("is not one of SynthSeg's whole-head label maps")
    parts = ndimage.label(tissues)[0]
    tissues *= parts == 1 + np.bincount(parts.ravel())[1:].argmax()
    return centred(labels.with_data(tissues), without=labels.data == _SPINAL_CORD)


def centred(tissues: Image, without: np.ndarray | np.bool = np.False_) -> Image:
    """With the middle of the box round its brain at the origin."""
    box = bounding_box(np.isin(tissues.data, BRAIN_TISSUES) & ~without)
    middle_mm = tissues.world_mm(np.array([(part.start + part.stop - 1) / 2 for part in box]))
    return tissues.moved(RigidTransform.from_translation(-middle_mm).as_matrix())
