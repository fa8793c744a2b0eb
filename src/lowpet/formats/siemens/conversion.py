"""The mMR's listmode as pairs of crystals."""

from collections.abc import Iterator

import numpy as np

from lowpet.acquisition.coincidences import DELAYED
from lowpet.acquisition.cylinder import Cylinder, CylinderScan, TimeBlock
from lowpet.formats.siemens.histogram import ADDRESS_BITS, PROMPT, TAG, TIME_BITS, TIME_KIND
from lowpet.formats.siemens.petlink import Petlink
from lowpet.runtime.progress import progress
from lowpet.scanner.frame import Frame
from lowpet.scanner.orientation import parse_orientation

_STRETCH_MS = 4000  # each has its own dead time


def described(listmode: Petlink) -> CylinderScan:
    cylinder, position = Cylinder(listmode.scanner), parse_orientation(listmode.orientation)
    detectors = cylinder.detectors(listmode.detection)
    return CylinderScan(cylinder, detectors, listmode.tracer, position, listmode.bed_mm, listmode.norm is not None)


def stretches(listmode: Petlink, whole: Frame) -> Iterator[TimeBlock]:
    """Events on gaps or outside the sinogram are left out."""
    scanner, cylinder = listmode.scanner, Cylinder(listmode.scanner)
    for start_ms in progress(range(whole.start_ms, whole.stop_ms, _STRETCH_MS), "converting"):
        frame = Frame(start_ms, min(start_ms + _STRETCH_MS, whole.stop_ms))
        live = listmode.live_norm(frame, listmode.tally(frame))  # this also finds any damage
        words = listmode.words[(part := listmode.positions(frame)).start : part.stop]
        times_ms = np.maximum.accumulate(np.where(words >> 29 == TIME_KIND, words & TIME_BITS, np.uint32(start_ms)))
        plane, ray = np.divmod(words & ADDRESS_BITS, scanner.views * scanner.radial_bins)
        kept = np.flatnonzero((words < TAG) & (plane < scanner.ring_pairs.shape[1]))
        ends = cylinder.crystal_at[
            scanner.ring_pairs[:, plane[kept]], scanner.bin_crystals.reshape(2, -1)[:, ray[kept]]
        ]
        rows = np.column_stack([*ends, np.where(words[kept] >= PROMPT, 1, DELAYED), times_ms[kept]])
        fractions = (live.crystal / (listmode.detection.crystal + 1e-30))[*cylinder.places].ravel() if live else None
        yield TimeBlock(frame, rows[ends.min(axis=0) >= 0].astype(np.uint32), fractions)
