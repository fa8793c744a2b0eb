"""Where the emission data put the skin, compared with where the mu-map has it.

A line that grazes an object at depth d crosses a length L = 2 sqrt(2 R d) of it, so its trues, in proportion to
H(d) = L exp(-mu L), rise almost as a step at the skin. The map's surface is cut into patches, and the lines that graze
each are sorted by their depth in the map. Their counts over their efficiency are fitted by

    rate(d) = b + a H(d + offset) + g H(d + offset - 9 mm),    a, g >= 0

where b is scatter and randoms, a is the patch's own uptake, and g is what lies beneath, such as the brain. So uneven
uptake does not bias the offset, and a patch without uptake says nothing. Moving the map by v changes an offset by
-n . v, with n the patch's normal; the pose that best explains all patches is found by maximum likelihood.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation
from scipy.special import logsumexp

from lowpet.recon.mu_check.pose import LEVER_MM, transform

BIN_MM, FITTED_BINS = 1.5, 12  # of depth, from 12 mm outside the map to 6 mm inside
_SCALP_MM, _BENEATH_MM = 4.0, 9.0
_SLOPE_PER_MM = 0.02  # the standard deviation of b's relative slope
_OFFSETS_MM = np.arange(-9, 9.1, 0.5)  # positive where the skin lies outside the map

# A right map's surface is taken to be this exact, but for a share of the patches that may be anywhere.
_SURFACE_SD_MM, _OUTLIERS = 0.8, 0.01
_POSE_SD_MM = 10.0  # keeps a direction that no patch constrains, such as a cylinder's rotation, at rest
_TURN_GAIN = 14.0  # chi^2 with three degrees


def _at(table: np.ndarray, place: np.ndarray) -> np.ndarray:
    """Each row of a table, interpolated at the same fractional columns."""
    place = place.clip(0, table.shape[1] - 1.001)
    return np.asarray(table[:, place.astype(int)] * (1 - place % 1) + table[:, place.astype(int) + 1] * (place % 1))


def log_likelihood(profile: np.ndarray, counts: np.ndarray, efficiency: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """(patches, offsets): -chi^2 / 2 of the best fit at each offset, less that of the best offset."""
    rate = counts / efficiency
    mean = counts.sum(axis=1, keepdims=True) / efficiency.sum(axis=1, keepdims=True)
    padded = np.pad(rate, ((0, 0), (1, 1)), "edge")
    usual = 0.3 * mean + 0.7 * (padded[:, :-2] + rate + padded[:, 2:]) / 3
    weight = (1 / (usual / efficiency + usual**2 / pairs))[:, None]  # the sample of pairs has noise of its own

    def centred(values: np.ndarray) -> np.ndarray:
        """In standard deviations, less the weighted mean, which takes the place of b."""
        return np.asarray(
            (values - (weight * values).sum(2, keepdims=True) / weight.sum(2, keepdims=True)) * weight**0.5
        )

    ramp = centred(rate[:, None, :4].mean(axis=2, keepdims=True) * _SLOPE_PER_MM * BIN_MM * np.arange(FITTED_BINS))
    size = (ramp**2).sum(axis=2, keepdims=True) + 1e-30

    def whitened(values: np.ndarray) -> np.ndarray:
        """Also less as much of a slope as b may have."""
        values = centred(values)
        return np.asarray(values - ramp * (ramp * values).sum(axis=2, keepdims=True) * (1 - (1 + size) ** -0.5) / size)

    # What lies beneath does not follow the skin far outwards, or it could stand in for the skin.
    edges_mm = _OFFSETS_MM, _OFFSETS_MM - _SCALP_MM, np.minimum(_OFFSETS_MM, 2) - _BENEATH_MM
    skin, under, deep = (whitened(_at(profile, np.arange(FITTED_BINS) + mm[:, None] / BIN_MM)) for mm in edges_mm)
    explained = _explained_without_negatives(np.stack([skin, skin - under, deep], axis=-2), whitened(rate[:, None]))
    return np.asarray((explained - explained.max(axis=1, keepdims=True)) / 2)


def _explained_without_negatives(terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum of squares that non-negative least squares explains, for many small fits at once, by trying every set
    of terms. They are (..., terms, points), and the values (..., points)."""
    terms = terms / (np.linalg.norm(terms, axis=-1, keepdims=True) + 1e-30)
    gram, right, best = terms @ terms.mT + 1e-6 * np.eye(terms.shape[-2]), terms @ values[..., None], 0.0
    for size in range(terms.shape[-2]):
        for chosen in map(list, combinations(range(terms.shape[-2]), size + 1)):
            amounts = np.linalg.solve(gram[..., chosen, :][..., chosen], right[..., chosen, :])
            best = np.maximum(
                best, (amounts * right[..., chosen, :]).sum(axis=(-2, -1)) * (amounts >= 0).all(axis=(-2, -1))
            )
    return np.asarray(best)


@dataclass(frozen=True, eq=False)
class Patches:
    """What the emission data say about each patch of a map's surface."""

    log_likelihood: np.ndarray  # (patches, offsets)
    motion: np.ndarray  # (patches, 6): how far a patch moves outwards for each number of a pose
    centre_mm: np.ndarray

    @cached_property
    def _tolerant(self) -> np.ndarray:
        kernel = -0.5 * (np.subtract.outer(_OFFSETS_MM, _OFFSETS_MM) / _SURFACE_SD_MM) ** 2
        kernel = np.exp(kernel - logsumexp(kernel, axis=0))
        return np.asarray(np.log(np.exp(self.log_likelihood) @ kernel + _OUTLIERS))

    def _each(self, offsets_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The patches' log-likelihoods and their slopes, by a parabola through the three nearest values."""
        step_mm = _OFFSETS_MM[1] - _OFFSETS_MM[0]
        place = ((offsets_mm - _OFFSETS_MM[0]) / step_mm).clip(1, len(_OFFSETS_MM) - 2)
        nearest = place.round().astype(int)
        before, at, after = (self._tolerant[np.arange(len(place)), nearest + n] for n in (-1, 0, 1))
        slope, bend, away = (after - before) / 2, before - 2 * at + after, place - nearest
        return at + bend / 8 + slope * away + bend * away**2 / 2, (slope + bend * away) / step_mm

    def _best(self, design: np.ndarray, fixed_mm: np.ndarray | float = 0.0) -> tuple[np.ndarray, float]:
        """The most likely values, and their log-likelihood, if the offsets are `design @ values + fixed_mm`."""

        def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
            each, slopes = self._each(design @ values + fixed_mm)
            return values @ values / (2 * _POSE_SD_MM**2) - each.sum(), values / _POSE_SD_MM**2 - slopes @ design

        found = minimize(cost, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B")
        return found.x, -float(found.fun)

    @cached_property
    def _design(self) -> np.ndarray:
        """The pose, then an offset common to all patches: a map's threshold or a phantom's wall moves no map."""
        return np.column_stack([self.motion, np.ones(len(self.motion))])

    @cached_property
    def _fit(self) -> tuple[np.ndarray, float]:
        return self._best(self._design)

    @cached_property
    def _still(self) -> tuple[np.ndarray, float]:
        return self._best(self._design[:, 6:])

    @property
    def movement(self) -> np.ndarray:
        """4x4: the further transform of the map, in its own coordinates, that fits best."""
        return transform(self._fit[0], self.centre_mm)

    def movement_undoing(self, turned: np.ndarray) -> np.ndarray:
        """`movement`, or the best one that undoes this 3x3 rotation if that fits nearly as well. A round head
        shows a turn less well than a shift."""
        arcs_mm = -LEVER_MM * Rotation.from_matrix(turned).as_rotvec()
        values, likelihood = self._best(self._design[:, [0, 1, 2, 6]], self.motion[:, 3:] @ arcs_mm)
        if 2 * (self._fit[1] - likelihood) > _TURN_GAIN:
            return self.movement
        return transform(np.append(values[:3], arcs_mm), self.centre_mm)

    @property
    def margin_mm(self) -> float:
        """How far the skin lies outside the map all round."""
        return float(self._still[0][0])

    @property
    def gain(self) -> float:
        """Twice the log-likelihood that `movement` gains. For a right map it is at most chi^2 with six degrees."""
        return 2 * (self._fit[1] - self._still[1])

    @cached_property
    def support(self) -> float:
        """The log-likelihood of skin where the map has it, over that of no uptake near the surface."""
        return self._still[1] - float(self._tolerant[:, _OFFSETS_MM <= -6].max(axis=1).sum())

    @property
    def mean_support(self) -> float:
        return self.support / max(len(self.motion), 1)

    @property
    def share_elsewhere(self) -> float:
        """Of the patches, those whose skin clearly lies over 3 mm from where the map has it."""
        near = np.abs(_OFFSETS_MM - self.margin_mm) <= 3
        return float(np.sum(self.log_likelihood[:, near].max(axis=1, initial=-np.inf) < -3) / max(len(self.motion), 1))
