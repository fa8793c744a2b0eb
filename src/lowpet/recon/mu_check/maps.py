"""A scan's mu-maps, checked, and placed where the patient is."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lowpet.acquisition.listmode import Listmode
from lowpet.corrections.attenuation import MuMap
from lowpet.image.image import Image
from lowpet.recon.mu_check.align import searched
from lowpet.recon.mu_check.lines import sample_lines
from lowpet.recon.mu_check.patient import continued
from lowpet.recon.mu_check.pose import distance_mm
from lowpet.recon.mu_check.verdict import Verdict, check_maps
from lowpet.runtime.warnings import warn
from lowpet.scanner.frame import Frame

_SAME_MM = 1.5  # the error of a realignment at few counts


@dataclass(frozen=True, eq=False)
class ScanMaps:
    listmode: Listmode
    given: list[Image]  # in scanner coordinates
    verdict: Verdict
    to_scan: np.ndarray  # 4x4, in scanner coordinates: how the patient's maps are moved
    mu: MuMap  # the sum of all, after that

    @classmethod
    def checked(cls, listmode: Listmode, mu_maps: list[Image], trust: bool) -> ScanMaps:
        """From maps in patient coordinates."""
        given = [volume.moved(np.linalg.inv(listmode.to_ras)) for volume in mu_maps]
        mu, verdict = MuMap.summed(given, listmode.scanner), check_maps(listmode, given, trust)
        if verdict.result == "realigned":
            warn(f"the mu-map lay {verdict.found['Shift']:.1f} mm from the head, and was realigned")
        elif verdict.result.startswith("not checked"):
            warn(f"the mu-map was {verdict.result}")
        return cls(listmode, given, verdict, np.eye(4), mu)._at(verdict.to_scan)

    @cached_property
    def has_hardware(self) -> bool:
        return self.verdict.parts.has_hardware or any(volume.facts.get("Hardware") for volume in self.given)

    def in_frame(self, frame: Frame, movement: np.ndarray | None = None) -> ScanMaps:
        """After a movement in patient coordinates, and realigned if the head is clearly elsewhere in this frame."""
        if movement is None and frame == self.listmode.frame():
            return self
        to_ras, head = self.listmode.to_ras, self.verdict.head
        followed = np.eye(4) if movement is None else np.linalg.inv(to_ras) @ movement @ to_ras
        start = followed @ self.to_scan
        if head is None or (lines := sample_lines(self.listmode, frame)).too_few:
            return self._at(start)
        placed = searched(head, lines, start)
        if not placed.confirmed or np.array_equal(placed.to_scan, start):
            return self._at(start)
        if distance_mm(head.points_mm, np.linalg.solve(followed, placed.to_scan)) < _SAME_MM:
            return self._at(followed)  # the map is of this frame, and most of the scan has the head elsewhere
        warn(
            f"from {frame.start_ms / 1000:g} s to {frame.stop_ms / 1000:g} s the mu-map lay "
            f"{distance_mm(head.points_mm, np.linalg.solve(start, placed.to_scan)):.1f} mm from the head, and was "
            "realigned"
        )
        return self._at(placed.to_scan)

    def _at(self, to_scan: np.ndarray) -> ScanMaps:
        if np.allclose(to_scan, self.to_scan, atol=1e-9):
            return self
        scanner, moving = self.listmode.scanner, self.verdict.parts.of_patient
        each = zip(self.given, moving if any(moving) else np.arange(len(moving)) == 0, strict=True)
        maps = [continued(volume, scanner).moved(to_scan) if own else volume for volume, own in each]
        return replace(self, to_scan=to_scan, mu=MuMap.summed(maps, scanner))

    @property
    def facts(self) -> dict[str, Any]:
        """For the sidecar."""
        to_ras = self.listmode.to_ras
        offsets = [volume.facts["GantryOffsetRAS"] for volume in self.given if "GantryOffsetRAS" in volume.facts]
        return {
            "MuMapCheck": {"Result": self.verdict.result, "Checked": []} | self.verdict.found,
            "MuMapToScanRAS": [((to_ras @ self.to_scan @ np.linalg.inv(to_ras)).round(6) + 0.0).tolist()],
        } | ({"GantryOffsetRAS": offsets[0]} if offsets else {})
