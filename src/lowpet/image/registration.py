"""Rigid registration in the manner of SPM's coregistration.

Powell's method maximises the normalised mutual information of a smoothed joint histogram, from coarse to fine.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import RigidTransform, Rotation

from lowpet.image.gaussian import blur
from lowpet.image.image import Image
from lowpet.image.localisation import Localiser
from lowpet.image.masks import foreground
from lowpet.image.mutual_information import LEAST_OVERLAP, Binned, Level, MutualInformation
from lowpet.image.resample import coarsened, resample_like
from lowpet.runtime.errors import InputError
from lowpet.runtime.warnings import warn

_SHADING_FWHM_MM = 40.0
_ADVICE = (
    "Check that the images show the same head, that their orientations are right within 45 degrees, and that the PET "
    "has enough counts"
)

# A true alignment is a sharp peak: moving _PROBE_MM away loses 12 % (at 300,000 counts) to 35 % of the shared
# information. The best fit of another head, or of the right one turned over, loses 5 % or less.
_PROBE_MM, _LEAST_DROP, _LEAST_NMI = 5.0, 0.08, 1.015

# A whole body offers many more chances of a false fit: the best of those lose up to 10 %, or 0.005 of NMI.
_LEAST_DROP_IN_BODY, _LEAST_NMI_DROP_IN_BODY, _LEAST_OVERLAP_IN_BODY = 0.12, 0.006, 0.3

# The search of a body finds the head's place but hardly its tilt, so the fit there starts from each of these too.
_TURNS_DEGREES = 25.0 * np.concatenate([np.zeros((1, 3)), np.eye(3), -np.eye(3)])

# A partial view has little outline, so even the true peak may be blunt. Affines that do nearly as well are kept.
_PARTIAL_OVERLAP, _NEARLY_AS_GOOD = 0.6, 0.7


_LEVELS = (
    Level(4.0, 12.0, 10.0, 4_000, 0.3),
    Level(2.0, 7.0, 5.0, 20_000, 0.1),
    Level(1.5, 5.0, 3.0, 150_000, 0.02),
)


def _without_shading(mr: Image) -> Image:
    """Divided by the local mean of its tissue. A bias field of 20 % otherwise pulls the result 1 mm towards it."""
    coarse = coarsened(mr, 6.0)
    tissue = coarse.data > np.median(coarse.data[coarse.data >= coarse.data.mean()]) / 2
    total, weight = blur(np.stack([coarse.data * tissue, tissue]), _SHADING_FWHM_MM, coarse.voxel_mm)
    shading = resample_like(coarse.with_data(total / (weight + 1e-6)), mr).data
    return mr.with_data(mr.data / np.maximum(shading, 0.3 * shading.max())) if shading.max() > 0 else mr


@dataclass(frozen=True, eq=False)
class Registration:
    moving_to_fixed: np.ndarray  # 4x4, between world coordinates
    nmi: float


def _centre_mm(coarse: Image) -> np.ndarray:
    return coarse.world_mm(np.argwhere(coarse.data >= coarse.data.mean()).mean(axis=0))


def _measures(pyramid: list[Binned], fixed: Image) -> list[MutualInformation]:
    """One for each level, over the uptake and the air next to it."""
    coarse = coarsened(fixed, _LEVELS[0].voxel_mm)
    region = coarse.with_data(ndimage.binary_dilation(foreground(coarse), iterations=3))
    return [MutualInformation(moving, fixed if number else coarse, region) for number, moving in enumerate(pyramid)]


def _best_place(pyramid: list[Binned], fixed: Image, localiser: Localiser) -> RigidTransform:
    """Of the affines' own and the localiser's, the one with the sharpest peak after a coarse alignment.

    The peak's height would mislead: a liver can share as much information with a head MR as the head does.
    """
    fits: list[tuple[float, RigidTransform]] = []
    for place in (RigidTransform.identity(), *localiser.places()):
        part = localiser.around(fixed, place)
        if min(part.shape) > 1 and np.ptp(part.data) > 0:
            (coarse,) = _measures(pyramid[:1], part)
            pose = coarse.best_near(coarse.pose(place))
            if coarse.histogram(pose).sum() > _LEAST_OVERLAP_IN_BODY:
                fits.append((coarse.drop(pose, _PROBE_MM), coarse.moving_to_fixed(pose)))
    if not fits:
        raise InputError(f"cannot align: no part of the PET is like the MR. {_ADVICE}")
    return max(fits, key=lambda fit: fit[0])[1]


def _turned(place: RigidTransform, centre_mm: np.ndarray) -> list[RigidTransform]:
    """The place itself, and the place turned both ways about each axis through a point of the PET."""
    turns = RigidTransform.from_components(centre_mm, Rotation.from_rotvec(_TURNS_DEGREES, degrees=True))
    return list(turns * RigidTransform.from_translation(-centre_mm) * place)


def register(moving: Image, fixed: Image, *, moving_is_pet: bool = False) -> Registration:
    """Align an MR image, or another PET frame, with a PET image. The same images always give the same result.

    The search starts both from the affines and with the centres made to coincide. If the PET shows much more of the
    body than the MR, all of it is searched for the MR's place, and only the part round that is used. An InputError
    says that no alignment stood out.
    """
    for volume in (moving, fixed):
        if np.ptp(volume.data) == 0:
            raise InputError("cannot align: an image is uniform; a frame may have too few counts")
    moving = coarsened(moving, _LEVELS[-1].voxel_mm)
    moving = moving if moving_is_pet else _without_shading(moving)
    pyramid, outline = [Binned.of(moving, level, moving_is_pet) for level in _LEVELS], coarsened(moving, 6.0)
    place = None
    if not moving_is_pet and (localiser := Localiser(outline, fixed)).pet_is_wider:
        place = _best_place(pyramid, fixed, localiser)
        fixed = localiser.around(fixed, place)
    coarse, middle, fine = _measures(pyramid, fixed)

    given = np.zeros(6)
    if place is None:
        centred = np.append(_centre_mm(outline) - coarse.centre_mm, np.zeros(3))
        starts = [coarse.best_near(given), coarse.best_near(centred)]
    else:
        starts = [max((coarse.best_near(coarse.pose(each)) for each in _turned(place, coarse.centre_mm)), key=middle)]
    pose = fine.best_near(max(map(middle.best_near, starts), key=middle))
    nmi = fine(pose)
    least = _LEAST_DROP * (nmi - 1) if place is None else max(_LEAST_DROP_IN_BODY * (nmi - 1), _LEAST_NMI_DROP_IN_BODY)
    if nmi > _LEAST_NMI and fine.drop(pose, _PROBE_MM) > least:
        return Registration(fine.moving_to_fixed(pose).as_matrix(), nmi)
    if place is None:
        may_stay = LEAST_OVERLAP < fine.histogram(given).sum() < _PARTIAL_OVERLAP
    else:
        may_stay = bool(np.linalg.norm(pose) < _PROBE_MM / 2)  # the best place in the whole body is the given one
    if may_stay and fine(given) > max(_LEAST_NMI, 1 + _NEARLY_AS_GOOD * (nmi - 1)):
        warn("the images share too little detail to improve on the alignment that their affines give, so it was kept")
        return Registration(np.eye(4), fine(given))
    raise InputError(f"cannot align: no position stands out (normalised mutual information {nmi:.3f}). {_ADVICE}")


def registered(moving: Image, fixed: Image) -> Image:
    """An MR image aligned with a PET image, and on its grid."""
    found = register(moving, fixed)
    facts = {
        "MovingToFixedRAS": found.moving_to_fixed.tolist(),
        "NormalisedMutualInformation": found.nmi,
        "Device": "cpu",
    }
    return Image(resample_like(moving.moved(found.moving_to_fixed), fixed).data, fixed.affine, facts)
