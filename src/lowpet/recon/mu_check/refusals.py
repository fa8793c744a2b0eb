"""The ways in which a mu-map can fail to fit a scan, each with its message."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lowpet.acquisition.listmode import Listmode
from lowpet.corrections.attenuation import WATER_PER_CM
from lowpet.recon.mu_check.align import Placed, rough_pose, settled
from lowpet.recon.mu_check.coarse import CoarseScan
from lowpet.recon.mu_check.ends import cut_at
from lowpet.recon.mu_check.explained import Consistency, Explained
from lowpet.recon.mu_check.lines import Lines
from lowpet.recon.mu_check.patient import Parts
from lowpet.recon.mu_check.pose import mirror
from lowpet.recon.mu_check.surface import Surface
from lowpet.runtime.errors import InputError

MOST_SHIFT_MM = 4.0  # of a map that is not realigned
_DENSITY_PER_CM = 0.065, 0.155  # of a patient's bulk
_MOST_STRAY, _MOST_MARGIN_MM = 0.04, 4.5
_SCATTER_RATIO = 0.83, 1.4
_MOST_MISFIT = 2.5  # times the coarse model's own error
_SHIFT_GAIN, _MIRROR_GAIN = 30.0, 45.0  # in chi^2
_MIRROR_SCORE, _MIRROR_SUPPORT = 0.005, 25.0
_REVERSALS = {2: "it is upside down: its slices run in the opposite order", 1: "it has front and back exchanged"}


def misfit(cause: str, fix: str = "Give this scan's own map") -> InputError:
    return InputError(
        f"the mu-map does not fit the scan: {cause}. {fix}, or insist with --trust-mu (measured.trust_mu in a study)"
    )


def refuse_doubled(parts: Parts) -> None:
    if pair := parts.repeated():
        raise misfit(f"maps {pair[0] + 1} and {pair[1] + 1} show the same thing twice, and maps add up", "Give it once")
    if parts.density_per_cm > _DENSITY_PER_CM[1]:
        raise misfit(
            f"its patient has {parts.density_per_cm:.3g} 1/cm where water has {WATER_PER_CM}, as if added twice",
            "Check its values",
        )


def refuse_mirrored(surface: Surface, lines: Lines, scan: CoarseScan, placed: Placed, middle_mm: np.ndarray) -> None:
    """If the outline lies on the skin better when the map is reversed about its middle."""
    score = rough_pose(surface, scan.uncorrected, np.eye(4))[1]
    for axis, cause in _REVERSALS.items():
        guess, mirrored_score = rough_pose(surface, scan.uncorrected, rest := mirror(axis, middle_mm))
        if mirrored_score > score + _MIRROR_SCORE:
            other = settled(surface, lines, guess, rest)
            if other.confirmed and other.patches.support > placed.patches.support + _MIRROR_SUPPORT:
                raise misfit(cause, "Reverse it")


@dataclass(frozen=True, eq=False)
class Comparison:
    """Mu-maps at the pose at which they would be used, beside the counts."""

    listmode: Listmode
    lines: Lines
    scan: CoarseScan
    parts: Parts
    placed: Placed
    middle_mm: np.ndarray  # of the patient's map

    def checked(self) -> dict[str, Any]:
        """Refuses what does not fit, the most specific cause first. Returns what was checked and found."""
        explained, fit, patches = self._explained, self._consistency, self.placed.patches
        found: dict[str, Any] = {"Checked": ["ends", "stray activity"], "StrayActivity": round(explained.stray, 3)}
        if fit:
            mirrored = explained.consistency(mirror(2, self.middle_mm)).excess
            if fit.excess - fit.gain - mirrored > _MIRROR_GAIN + max(mirrored, 0):
                raise misfit(_REVERSALS[2], "Reverse it")
        self.refuse_cut()
        if explained.stray > _MOST_STRAY:
            raise misfit(
                f"in some slices, {min(100 * explained.stray, 100):.0f} % of the activity lies where it shows air, so "
                "it is cut off, shifted or another object's"
            )
        if self.placed.skin_seen:
            self._refuse_outline()
            found |= {"Checked": [*found["Checked"], "outline"], "OutlineMargin": round(patches.margin_mm, 1)}
        if self._is_modelled:
            self._refuse_scatter()
            found |= {"Checked": [*found["Checked"], "scatter"], "ScatterRatio": round(explained.scatter_ratio[0], 2)}
        if fit:
            self._refuse_inconsistent(fit)
            found |= {"Checked": [*found["Checked"], "consistency"], "Inconsistency": round(fit.misfit, 3)}
        return found

    @cached_property
    def _explained(self) -> Explained:
        return Explained(self.scan, self.parts)

    @property
    def _is_modelled(self) -> bool:
        return not self.listmode.lacks & {"scatter", "normalisation", "randoms"}

    @property
    def _consistency(self) -> Consistency | None:
        """A head's outline leaves no doubt, but a body's does not show where its lungs are."""
        needed = not (self.placed.confirmed and self.parts.is_head_sized)
        return self._explained.consistency() if needed and self._is_modelled and self.scan.is_even else None

    def refuse_cut(self) -> None:
        if end := cut_at(self.parts.tissue, self.lines, self._explained):
            side = "head" if end[1] * self.listmode.to_ras[2, 2] > 0 else "feet"
            raise misfit(
                f"it is cut short: towards the {side} it ends {abs(end[0]):.0f} mm from the scanner's centre, and the "
                "activity goes on",
                "Give a map that covers all of the patient in the scanner, and check its position",
            )

    def shifted(self, amount: str) -> InputError:
        why = "the skin has too little uptake to realign it" if self.parts.is_head_sized else "only a head is realigned"
        return misfit(
            f"it is shifted by {amount}, and {why}", "Check its position, and that it is not another object's"
        )

    def _refuse_outline(self) -> None:
        patches = self.placed.patches
        if patches.margin_mm > _MOST_MARGIN_MM:
            raise misfit(f"the skin lies {patches.margin_mm:.0f} mm outside it all round, so it is another object's")
        if not self.placed.confirmed:
            raise misfit(
                f"{100 * patches.share_elsewhere:.0f} % of its outline is off the skin wherever it is put, so it is "
                "another object's, or the patient has changed posture"
            )

    def _refuse_scatter(self) -> None:
        """Activity outside the scanner adds scatter, so too much of it tells against a map only if that is light."""
        ratio, sd = self._explained.scatter_ratio
        light = self.parts.density_per_cm < _DENSITY_PER_CM[0]
        if doubted := not light and not self.placed.confirmed:
            ratio, sd = min((ratio, sd), self._explained.ratio_near_uptake, key=lambda each: each[0] + 2.5 * each[1])
        too_large = doubted and ratio + 2.5 * sd < _SCATTER_RATIO[0]
        if too_large or (light and ratio - 3 * sd > _SCATTER_RATIO[1]):
            raise misfit(
                f"the counts hold {max(ratio, 0):.2f} times the scatter that it would cause, so it is that of another "
                f"object, which is {'larger' if too_large else 'lighter'}"
            )

    def _refuse_inconsistent(self, fit: Consistency) -> None:
        # An outline that fits settles where a body lies across the scanner. A missing table looks like a shift in y.
        weights = [0, 0, 1] if self.placed.confirmed else [1, 1 if self.parts.has_hardware else 0.5, 1]
        shifted = fit.gain > _SHIFT_GAIN and np.linalg.norm(fit.shift_mm * weights) > MOST_SHIFT_MM
        if shifted and fit.gain > fit.excess / 3:
            raise self.shifted(f"about {np.linalg.norm(fit.shift_mm):.0f} mm or more")
        if shifted or (fit.misfit > _MOST_MISFIT * fit.model_error and fit.excess > 4 * fit.excess_sd):
            raise misfit(
                f"with it the best image misses the counts by {100 * fit.misfit:.0f} %, so it is another object's or "
                "misplaced"
            )
