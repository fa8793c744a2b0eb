"""Opening a PETSIRD file."""

from pathlib import Path

import numpy as np
import petsird
from petsird.binary import HeaderSerializer

from lowpet.acquisition.coincidences import Coincidences
from lowpet.formats.petsird.decoder import BED, GANTRY
from lowpet.formats.petsird.exam import read_position, read_tracer
from lowpet.formats.petsird.records import after_preamble, read_record
from lowpet.formats.petsird.scanner import read_scanner
from lowpet.formats.petsird.stream import Blocks
from lowpet.runtime.cache import cached_array
from lowpet.runtime.errors import InputError, about
from lowpet.scanner.orientation import TO_EQUIPMENT


def _rigid(matrix: np.ndarray) -> np.ndarray:
    if not (np.abs(matrix) < 1e5).all() or not np.allclose(matrix[:, :3] @ matrix[:, :3].T, np.eye(3), atol=1e-2):
        raise InputError("the place of its bed or gantry is not a rigid transform; the file is damaged")
    return np.vstack([matrix, [0, 0, 0, 1]])


def read_petsird(path: Path, *, weight_kg: float | None = None, orientation: str | None = None) -> Coincidences:
    """Read the header, and index the events in one quick pass. What is given here overrides the file's."""
    with about(path), np.errstate(invalid="ignore", over="ignore"):
        data = np.memmap(path, np.uint8, "r")
        header, offset = read_record(HeaderSerializer(), data, after_preamble(data), "header")
        detectors, layout, to_file = read_scanner(header.scanner)
        blocks = Blocks(path, offset, layout)
        alignment = header.scanner.gantry_alignment
        to_room = _rigid(alignment.matrix if alignment else np.eye(3, 4)) @ _rigid(blocks.transform(GANTRY)) @ to_file
        stored = header.scanner.detection_efficiencies
        has = {
            "normalisation": any(map(len, stored.detection_bin_efficiencies))
            or len(detectors.pairs.values)
            or detectors.bq_s_per_count,
            "randoms": blocks.delayeds or header.scanner.delayed_event_policy != petsird.CoincidencePolicy.NONE,
        }
        return Coincidences(
            detectors,
            blocks,
            orientation or read_position(header.exam),
            TO_EQUIPMENT @ np.linalg.inv(_rigid(blocks.transform(BED))) @ to_room,
            read_tracer(header.exam, weight_kg),
            frozenset(name for name, found in has.items() if not found),
            cached_array,
        )
