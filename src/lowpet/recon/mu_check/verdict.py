"""Whether a scan's mu-maps fit it: they are left alone, realigned, or refused with the cause."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lowpet.acquisition.listmode import Listmode
from lowpet.image.image import Image
from lowpet.recon.mu_check.align import aligned, rough_pose, stretch_that_fits
from lowpet.recon.mu_check.coarse import CoarseScan
from lowpet.recon.mu_check.lines import sample_lines
from lowpet.recon.mu_check.patient import Parts
from lowpet.recon.mu_check.pose import distance_mm
from lowpet.recon.mu_check.refusals import MOST_SHIFT_MM, Comparison, misfit, refuse_doubled, refuse_mirrored
from lowpet.recon.mu_check.surface import Surface
from lowpet.runtime.errors import InputError

_IN_PART = "fits part of the scan"
_SHORTEST_SCANNER_MM = 40.0
_STRETCH_PROMPTS, _MOST_STRETCHES = 250_000, 4
_SMALL_ML, _IN_AIR = 500.0, 0.025  # a source in air and its map are smaller, and so is its share of scatter


@dataclass(frozen=True, eq=False)
class Verdict:
    parts: Parts
    result: str
    found: dict[str, Any] = field(default_factory=dict)  # what was checked and measured, for the sidecar
    to_scan: np.ndarray = field(default_factory=lambda: np.eye(4))  # moves the patient's maps, in scanner coordinates
    head: Surface | None = None  # of a head whose skin the counts show


def check_maps(listmode: Listmode, maps: list[Image], trust: bool = False) -> Verdict:
    """For maps in 1/cm and scanner coordinates. An InputError names the way in which they do not fit."""
    scanner = listmode.scanner
    parts = Parts.of(maps, scanner)
    if trust:
        return Verdict(parts, "trusted")
    refuse_doubled(parts)
    if scanner.rings * scanner.ring_pitch_mm < _SHORTEST_SCANNER_MM:
        return Verdict(parts, "not checked: the scanner is too short")
    if (lines := sample_lines(listmode, listmode.frame())).too_few:
        return Verdict(parts, "not checked: too few counts")
    scan = CoarseScan(lines)
    if max(parts.volume_ml, scan.uptake_ml) < _SMALL_ML and scan.scatter_share < _IN_AIR:
        return Verdict(parts, "fits", {"Checked": ["scatter"]})
    if not (parts.tissue.data[::3, ::3, ::3] > 0.5).any():
        raise misfit("it shows no patient, but the counts hold the scatter of one", "Give the patient's map too")

    surface, result, is_head = Surface(parts.tissue), "fits", parts.is_head_sized
    placed = aligned(surface, lines, np.eye(4), rough_pose(surface, scan.uncorrected, np.eye(4))[0])
    if is_head and (part := stretch_that_fits(surface, lines, placed)):
        (lines, placed), scan, result = part, CoarseScan(part[0]), _IN_PART
    middle_mm = maps[parts.main].world_mm((np.array(maps[parts.main].shape) - 1) / 2)
    if not placed.certain:
        refuse_mirrored(surface, lines, scan, placed, middle_mm)

    comparison = Comparison(listmode, lines, scan, parts, placed, middle_mm)
    shift_mm, head = distance_mm(surface.points_mm, placed.to_scan), surface if is_head and placed.confirmed else None
    if is_head and shift_mm:
        found = replace(comparison, parts=parts.moved(placed.to_scan)).checked()
        return Verdict(parts, "realigned", found | {"Shift": round(shift_mm, 1)}, placed.to_scan, head)
    if shift_mm > MOST_SHIFT_MM:
        comparison.refuse_cut()
        raise comparison.shifted(f"{shift_mm:.0f} mm")
    try:
        return Verdict(parts, result, comparison.checked(), head=head)
    except InputError:
        if is_head and not placed.skin_seen and (while_still := _fits_a_stretch(comparison)):
            return Verdict(parts, _IN_PART, while_still)
        raise


def _fits_a_stretch(comparison: Comparison) -> dict[str, Any] | None:
    """A head that shows no skin may still have moved, as its centre of mass tells. Then a part of the scan will do."""
    count = min(len(comparison.lines.prompts) // _STRETCH_PROMPTS, _MOST_STRETCHES)
    stretches = [comparison.lines.stretch(number, count) for number in range(count)]
    if count > 1 and np.linalg.norm(np.ptp([each.centre_mm for each in stretches], axis=0)) > MOST_SHIFT_MM:
        for lines in stretches:
            with suppress(InputError):
                return replace(comparison, lines=lines, scan=CoarseScan(lines)).checked()
    return None
