"""Whether a scan's mu-maps fit it: they are left alone, realigned, or refused with the cause."""

import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lowpet.acquisition.listmode import Listmode
from lowpet.corrections.attenuation import WATER_PER_CM
from lowpet.image.image import Image
from lowpet.recon.mu_check.align import Placed, aligned, rough_pose, settled, stretch_that_fits
from lowpet.recon.mu_check.coarse import CoarseScan
from lowpet.recon.mu_check.ends import cut_at
from lowpet.recon.mu_check.explained import Explained
from lowpet.recon.mu_check.lines import Lines, sample_lines
from lowpet.recon.mu_check.patient import Parts
from lowpet.recon.mu_check.pose import distance_mm, mirror
from lowpet.recon.mu_check.surface import Surface
from lowpet.runtime.errors import InputError
from lowpet.scanner.frame import Frame

log = logging.getLogger(__name__)

_FEWEST_COUNTS = 20_000  # prompts less delayeds
_SHORTEST_SCANNER_MM = 40.0
_DENSITY_PER_CM = 0.065, 0.155  # of a patient's bulk
_SMALL_ML, _IN_AIR = 500.0, 0.025  # an object that hardly scatters, and the share of its counts that is scatter
_MOST_STRAY = 0.04
_SCATTER_RATIO = 0.72, 1.8
_MOST_MARGIN_MM, _MOST_SHIFT_MM = 4.5, 4.0
_MOST_ELSEWHERE = 0.2
_MOST_MISFIT = 2.5  # times the coarse model's own error
_REVERSALS = {2: "is upside down: its slices run in the opposite order", 1: "has front and back exchanged"}


def _misfit(cause: str, fix: str = "Give this scan's own map") -> InputError:
    return InputError(
        f"the mu-map does not fit the scan: {cause}. {fix}, or insist with --trust-mu (measured.trust_mu in a study)"
    )


def _cut_short(listmode: Listmode, z_mm: float, outwards: int) -> InputError:
    side = "head" if outwards * listmode.to_ras[2, 2] > 0 else "feet"
    return _misfit(
        f"it is cut short: towards the {side} it ends {abs(z_mm):.0f} mm from the scanner's centre, and the activity "
        "goes on",
        "Give a map that covers all of the patient in the scanner",
    )


@dataclass(frozen=True, eq=False)
class Verdict:
    """Transforms are 4x4, in scanner coordinates, and take the patient from the maps to the scan."""

    parts: Parts
    result: str
    to_scan: np.ndarray = field(default_factory=lambda: np.eye(4))
    found: dict[str, Any] = field(default_factory=dict)  # what was measured, for the sidecar
    head: Surface | None = None  # of a head whose skin the counts show

    def in_frame(self, listmode: Listmode, frame: Frame, to_scan: np.ndarray) -> np.ndarray:
        """`to_scan`, unless this frame clearly shows the head elsewhere."""
        if self.head is None or _too_few(lines := sample_lines(listmode, frame)):
            return to_scan
        placed = aligned(self.head, lines, to_scan)
        if not placed.confirmed:
            placed = aligned(self.head, lines, to_scan, rough_pose(self.head, CoarseScan(lines).uncorrected, to_scan)[0])
        return placed.to_scan if placed.confirmed else to_scan


def _too_few(lines: Lines) -> bool:
    return len(lines.prompts) - len(lines.delayeds) < _FEWEST_COUNTS


def check_maps(listmode: Listmode, maps: list[Image], trust: bool = False) -> Verdict:
    """For maps in 1/cm and scanner coordinates. An InputError names the way in which they do not fit."""
    scanner = listmode.scanner
    parts = Parts.of(maps, scanner)
    if trust:
        return Verdict(parts, "trusted")
    if pair := parts.repeated():
        raise _misfit(f"maps {pair[0] + 1} and {pair[1] + 1} show the same thing twice, and maps add up", "Give it once")
    if parts.density_per_cm > _DENSITY_PER_CM[1]:
        raise _misfit(
            f"its patient has {parts.density_per_cm:.3g} 1/cm where water has {WATER_PER_CM}, as if added twice",
            "Check its values",
        )
    if scanner.rings * scanner.ring_pitch_mm < _SHORTEST_SCANNER_MM:
        return Verdict(parts, "not checked: the scanner is too short")
    if _too_few(lines := sample_lines(listmode, listmode.frame())):
        return Verdict(parts, "not checked: too few counts")
    scan = CoarseScan(lines)
    if parts.volume_ml < _SMALL_ML and scan.scatter_share < _IN_AIR:
        return Verdict(parts, "fits", found={"Checked": ["scatter"]})
    if not (parts.tissue.data[::3, ::3, ::3] > 0.5).any():
        raise _misfit("it shows no patient, but the counts hold the scatter of one", "Give the patient's map too")

    surface, result = Surface(parts.tissue), "fits"
    guess, score = rough_pose(surface, scan.uncorrected, np.eye(4))
    placed = aligned(surface, lines, np.eye(4), guess)
    shift_mm = distance_mm(surface.points_mm, placed.to_scan)
    if parts.is_head_sized and (shift_mm or not placed.confirmed) and (part := stretch_that_fits(surface, lines)):
        (lines, placed), shift_mm, result = part, 0.0, "fits part of the scan"
        scan = CoarseScan(lines)
        score = rough_pose(surface, scan.uncorrected, np.eye(4))[1]
    log.debug("rough %.1f %.3f; shift %.1f", distance_mm(surface.points_mm, guess), score, shift_mm)
    log.debug("skin %.2f, elsewhere %.2f, margin %.1f", *_skin(placed))

    centre_mm = maps[parts.main].world_mm((np.array(maps[parts.main].shape) - 1) / 2)
    if not placed.certain:
        _refuse_reversed(surface, lines, scan, placed, score, centre_mm)
    if shift_mm and not parts.is_head_sized:
        if shift_mm > _MOST_SHIFT_MM:
            if end := cut_at(parts.tissue, lines):
                raise _cut_short(listmode, *end)
            raise _misfit(f"it is shifted by {shift_mm:.0f} mm, and only a head's is realigned", "Check its position")
        placed, shift_mm = Placed(np.eye(4), placed.patches), 0.0
    there = parts.moved(placed.to_scan) if shift_mm else parts
    found = _refuse_misfits(listmode, lines, scan, there, placed, centre_mm)
    head = surface if parts.is_head_sized and placed.confirmed else None
    return Verdict(parts, "realigned" if shift_mm else result, placed.to_scan, found | {"Shift": round(shift_mm, 2)}, head)


def _skin(placed: Placed) -> tuple[float, float, float]:
    return placed.patches.mean_support, placed.patches.share_elsewhere, placed.patches.margin_mm


def _refuse_reversed(
    surface: Surface, lines: Lines, scan: CoarseScan, placed: Placed, score: float, centre_mm: np.ndarray
) -> None:
    """If the outline fits better in a mirror."""
    for axis, cause in _REVERSALS.items():
        guess, mirrored_score = rough_pose(surface, scan.uncorrected, mirror(axis, centre_mm))
        log.debug("mirror %d %.3f", axis, mirrored_score)
        if mirrored_score > score + 0.005:
            other = settled(surface, lines, guess)
            log.debug("support %.0f against %.0f", other.patches.support, placed.patches.support)
            if other.confirmed and other.patches.support > placed.patches.support + 25:
                raise _misfit(f"it {cause}", "Reverse it")


def _refuse_misfits(
    listmode: Listmode, lines: Lines, scan: CoarseScan, parts: Parts, placed: Placed, centre_mm: np.ndarray
) -> dict[str, Any]:
    """Returns what was checked and found."""
    explained = Explained(scan, parts)
    (ratio, ratio_sd), patches = explained.scatter_ratio, placed.patches
    log.debug("stray %.3f, scatter %.2f +- %.2f", explained.stray, ratio, ratio_sd)
    found = {"Checked": ["ends", "stray activity"], "StrayActivity": round(explained.stray, 3)}
    modelled = not listmode.lacks & {"scatter", "normalisation", "randoms"}
    fit = explained.consistency() if modelled and not (placed.confirmed and parts.is_head_sized) else None
    if fit:
        other = explained.consistency(mirror(2, centre_mm))
        log.debug("%s gain %.0f excess %.0f+-%.0f misfit %.3f of %.3f mirrored %.0f", *fit, other.excess)
        if fit.excess - fit.gain - max(other.excess, 0) * 2 > 3 * fit.excess_sd:
            raise _misfit(f"it {_REVERSALS[2]}", "Reverse it")
    if end := cut_at(parts.tissue, lines):
        raise _cut_short(listmode, *end)
    if explained.stray > _MOST_STRAY:
        raise _misfit(
            f"in some slices, {100 * explained.stray:.0f} % of the activity lies where it shows air, so it is cut "
            "off, misplaced or another object's"
        )
    if placed.skin_seen:
        found |= {"Checked": [*found["Checked"], "outline"], "OutlineMargin": round(patches.margin_mm, 1)}
        if patches.margin_mm > _MOST_MARGIN_MM:
            raise _misfit(f"the skin lies {patches.margin_mm:.0f} mm outside it all round, so it is another object's")
        if patches.share_elsewhere > _MOST_ELSEWHERE:
            raise _misfit(
                f"{100 * patches.share_elsewhere:.0f} % of its outline is off the skin wherever it is put, so it is "
                "another object's, or the patient moved"
            )
    if modelled:
        found |= {"Checked": [*found["Checked"], "scatter"], "ScatterRatio": round(ratio, 2)}
        too_much = not placed.certain and ratio + 3 * ratio_sd < _SCATTER_RATIO[0]
        if too_much or (parts.density_per_cm < _DENSITY_PER_CM[0] and ratio - 3 * ratio_sd > _SCATTER_RATIO[1]):
            raise _misfit(
                f"the counts hold {ratio:.2f} times the scatter that it would cause, so it is that of another object, "
                f"which is {'larger' if too_much else 'lighter'}"
            )
    if fit:
        found |= {"Checked": [*found["Checked"], "consistency"], "Inconsistency": round(fit.misfit, 3)}
        shift_mm = float(np.linalg.norm(fit.shift_mm))
        shifted = not placed.confirmed and fit.gain > 30 and shift_mm > _MOST_SHIFT_MM
        if shifted and fit.gain > fit.excess / 3:
            raise _misfit(
                f"it seems shifted by {shift_mm:.0f} mm or more, and the skin has too little uptake to realign it",
                "Check its position",
            )
        if shifted or (fit.misfit > _MOST_MISFIT * fit.model_error and fit.excess > 4 * fit.excess_sd):
            raise _misfit(
                f"no image explains the counts with it, by {100 * fit.misfit:.0f} %, so it is another object's or "
                "misplaced"
            )
    return found
