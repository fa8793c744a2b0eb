"""Opening a PETSIRD file."""

from pathlib import Path
from typing import Any

import numpy as np

from lowpet.acquisition.coincidences import Coincidences
from lowpet.formats.petsird.decoder import BED, GANTRY
from lowpet.formats.petsird.efficiencies import has_bin_efficiencies
from lowpet.formats.petsird.exam import read_position, read_tracer
from lowpet.formats.petsird.records import read_record
from lowpet.formats.petsird.scanner import read_scanner
from lowpet.formats.petsird.stream import Blocks
from lowpet.formats.petsird.versions import read_schema
from lowpet.runtime.cache import cached_array
from lowpet.runtime.errors import InputError, about
from lowpet.scanner.orientation import TO_EQUIPMENT


def _rigid(matrix: np.ndarray) -> np.ndarray:
    if not (np.abs(matrix) < 1e5).all() or not np.allclose(matrix[:, :3] @ matrix[:, :3].T, np.eye(3), atol=1e-2):
        raise InputError("the place of its bed or gantry is not a rigid transform; the file is damaged")
    return np.vstack([matrix, [0, 0, 0, 1]])


def _stores_delayeds(scanner: Any) -> bool:
    """Up to version 0.9 a flag says so, and the policy has no `none`."""
    flags = [scanner[name] for name in ("delayedEventsAreStored", "delayedCoincidencesAreStored") if name in scanner]
    return any(flags) if flags else scanner.get("delayedEventPolicy", "none") != "none"


def read_petsird(path: Path, *, orientation: str | None = None) -> Coincidences:
    """Read the header, and index the events in one quick pass. An orientation given here overrides the file's."""
    with about(path), np.errstate(invalid="ignore", over="ignore"):
        data = np.memmap(path, np.uint8, "r")
        schema, offset = read_schema(data)
        header, offset = read_record(schema["header"], data, offset, "header")
        scanner, exam = header["scanner"], header["exam"] or {}
        detectors, layout, to_file = read_scanner(scanner)
        blocks = Blocks(path, offset, schema["timeBlocks"], layout)
        alignment = (scanner["gantryAlignment"] or {"matrix": np.eye(3, 4)})["matrix"]
        to_room = _rigid(alignment) @ _rigid(blocks.transform(GANTRY)) @ to_file
        has = {
            "normalisation": has_bin_efficiencies(scanner["detectionEfficiencies"], layout)
            or len(detectors.pairs.values)
            or detectors.bq_s_per_count,
            "randoms": blocks.delayeds or _stores_delayeds(scanner),
        }
        return Coincidences(
            detectors,
            blocks,
            orientation or read_position(exam),
            TO_EQUIPMENT @ np.linalg.inv(_rigid(blocks.transform(BED))) @ to_room,
            read_tracer(exam, blocks.origin_ms / 1000),
            frozenset(name for name, found in has.items() if not found),
            cached_array,
        )
