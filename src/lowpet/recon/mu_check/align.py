"""Finding the pose at which a mu-map's outline lies on the skin that the counts show."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.optimize import minimize

from lowpet.image.image import Image
from lowpet.recon.mu_check.coarse import CoarseScan
from lowpet.recon.mu_check.lines import Lines
from lowpet.recon.mu_check.pose import LEVER_MM, distance_mm, moved, transform
from lowpet.recon.mu_check.skin import Patches
from lowpet.recon.mu_check.surface import Surface

_OUTLINE_LEVEL = 0.15  # of the uncorrected image's bulk level: above scatter, and below most skin
_STIFFNESS = np.repeat([5e-6, 5e-5], 3)  # score for each square mm: a pose that gains nothing stays at rest
_SEARCH_PROMPTS, _MOST_STEPS, _SETTLED_MM = 400_000, 3, 1.0

# Mean support for each patch. Skin gives 2 to 4, from 0.1 M prompts up; uptake that stays deep inside, up to 1.5.
_SOME_SKIN, _SKIN_SEEN, _CERTAIN = 1.0, 1.8, 3.2
_MOST_ELSEWHERE = 0.1  # of the patches
_LEAST_GAIN, _LEAST_SUPPORT, _LEAST_MM = 20.0, 16.0, 1.0  # for a movement to count
_STRETCH_PROMPTS, _MOST_STRETCHES = 100_000, 6


@dataclass(frozen=True, eq=False)
class Placed:
    to_scan: np.ndarray  # 4x4, in scanner coordinates
    patches: Patches

    @property
    def skin_seen(self) -> bool:
        return self.patches.mean_support > _SKIN_SEEN

    @property
    def confirmed(self) -> bool:
        """Whether the counts show skin, and have it where the map has it."""
        return self.skin_seen and self.patches.share_elsewhere < _MOST_ELSEWHERE

    @property
    def certain(self) -> bool:
        """Whether nearly every patch confirms it, so that no other pose need be tried."""
        return self.confirmed and self.patches.mean_support > _CERTAIN


def rough_pose(surface: Surface, uncorrected: Image, start: np.ndarray) -> tuple[np.ndarray, float]:
    """The pose near `start` at which the patient covers the most uptake and the least air, and a score for that
    from -1 to 1. It is good to a few millimetres, and only if the skin has uptake."""
    inside = (uncorrected.data / _OUTLINE_LEVEL - 1).clip(-1, 1)
    inside[..., [0, -1]] = 0  # too noisy
    inside, to_index = ndimage.gaussian_filter(inside, 0.7), np.linalg.inv(uncorrected.affine)
    points_mm = moved(surface.points_mm[:: len(surface.points_mm) // 3000 + 1], start)
    centre_mm, slopes = points_mm.mean(axis=0), np.gradient(inside, *uncorrected.voxel_mm)

    step_mm = uncorrected.voxel_mm[0]

    def cost(steps: np.ndarray) -> tuple[float, np.ndarray]:
        pose = steps * step_mm
        there_mm = moved(points_mm, transform(pose, centre_mm))
        indices = moved(there_mm, to_index).T
        value, *slope = (ndimage.map_coordinates(each, indices, order=1, mode="nearest") for each in (inside, *slopes))
        torque = np.cross(there_mm - there_mm.mean(axis=0), np.transpose(slope)).mean(axis=0) / LEVER_MM
        gradient = 2 * _STIFFNESS * pose - np.append(np.mean(slope, axis=1), torque)
        return _STIFFNESS @ pose**2 - value.mean(), gradient * step_mm

    found = minimize(cost, np.zeros(6), jac=True, method="L-BFGS-B", options={"maxfun": 20, "maxls": 5, "ftol": 1e-4})
    return transform(found.x * step_mm, centre_mm) @ start, -float(found.fun)


def settled(surface: Surface, lines: Lines, to_scan: np.ndarray, rest: np.ndarray) -> Placed:
    """Follows the fit to the skin from a first pose, on part of the counts. The result is turned against `rest` only
    if the counts call for that."""
    few = lines.thinned(_SEARCH_PROMPTS)
    (patches,) = surface.compared(few, to_scan)
    for _ in range(_MOST_STEPS if patches.mean_support > _SOME_SKIN else 0):
        movement = patches.movement_undoing(np.linalg.solve(rest, to_scan)[:3, :3])
        if distance_mm(surface.points_mm, movement) < _SETTLED_MM:
            break
        to_scan, before = to_scan @ movement, patches.support
        (patches,) = surface.compared(few, to_scan)
        if patches.support < before + 3:
            break
    return Placed(to_scan, patches)


def aligned(surface: Surface, lines: Lines, start: np.ndarray, guess: np.ndarray | None = None) -> Placed:
    """At `start` itself, unless the skin clearly lies elsewhere. `guess` is a second place to search from."""
    given, back = Placed(start, *surface.compared(lines, start)), np.linalg.inv(start)
    pulled = given.patches.gain > _LEAST_GAIN
    if given.certain and not pulled:
        return given
    # Skin that lies well inside the map hardly pulls on it, so even a slight pull is followed.
    starts = [each for each in (start @ given.patches.movement_undoing(np.eye(3)), guess) if each is not None]
    starts = [each for each in starts if distance_mm(surface.points_mm, back @ each) > _LEAST_MM]
    best = given
    for each in starts if given.skin_seen else reversed(starts):
        other = settled(surface, lines, each, start)
        if best is given or other.patches.support > best.patches.support:
            best = other
        if best.certain:
            break
    if best is given or not best.skin_seen:
        return given
    to_scan, patches = best.to_scan, best.patches
    for step in range(_MOST_STEPS):
        movement = patches.movement_undoing((back @ to_scan)[:3, :3])
        to_scan = to_scan @ movement
        if step and distance_mm(surface.points_mm, movement) < _SETTLED_MM / 2:
            break
        (patches,) = surface.compared(lines, to_scan)
        if not pulled and patches.support < given.patches.support + _LEAST_SUPPORT / 2:
            return given
    better = patches.support - given.patches.support
    clear = better > (0 if pulled else _LEAST_SUPPORT) and distance_mm(surface.points_mm, back @ to_scan) > _LEAST_MM
    return Placed(to_scan, patches) if clear else given


def searched(surface: Surface, lines: Lines, start: np.ndarray) -> Placed:
    """`aligned`, with a wider search if that is needed."""
    placed = aligned(surface, lines, start)
    if placed.confirmed:
        return placed
    return aligned(surface, lines, start, rough_pose(surface, CoarseScan(lines).uncorrected, start)[0])


def stretch_that_fits(surface: Surface, lines: Lines, whole: Placed) -> tuple[Lines, Placed] | None:
    """If the head moved during the scan: a part of it in which the map fits as it lies or, failing that, if moved.

    `whole` is the best that all of the scan gave.
    """
    count = min(len(lines.prompts) // _STRETCH_PROMPTS, _MOST_STRETCHES)
    if count < 2 or (whole.confirmed and np.array_equal(whole.to_scan, np.eye(4))):
        return None
    parts = [Placed(np.eye(4), patches) for patches in surface.compared(lines, np.eye(4), count)]
    supports = [each.patches.support for each in parts]
    best = parts[number := int(np.argmax(supports))]
    if best.confirmed and best.patches.gain < 0.6 * _LEAST_GAIN and np.ptp(supports) > 2 * _LEAST_SUPPORT:
        return lines.stretch(number, count), best
    if not whole.confirmed and max(whole.patches.mean_support, best.patches.mean_support) > _SOME_SKIN:
        placed = searched(surface, part := lines.stretch(number, count), np.eye(4))
        if placed.confirmed and placed.patches.support > whole.patches.support:
            return part, placed
    return None
