"""How the patient lies in the scanner."""

import re

import numpy as np

from lowpet.runtime.errors import InputError

# Where the x, y and z of the DICOM equipment frame (right, down, into the gantry) point in the patient.
POSITIONS = {
    "HFS": "LPS",
    "HFP": "RAS",
    "FFS": "RPI",
    "FFP": "LAI",
    "HFDR": "PRS",
    "HFDL": "ALS",
    "FFDR": "ARI",
    "FFDL": "PLI",
}
TO_EQUIPMENT = np.diag([1.0, 1, -1, 1])  # from the scanner frame, and back
_DIRECTIONS = "RLAPSI"


def parse_orientation(text: str | None) -> str:
    """Accept a DICOM patient position, or three letters for where the equipment's x, y and z point in the patient."""
    name = (text or "").strip().upper()
    if name in POSITIONS or (re.fullmatch("[RL][AP][SI]|[AP][RL][SI]", name)):
        return name
    found = "missing" if text is None else repr(text)
    raise InputError(
        f"'patient orientation' is {found}; set it to one of {', '.join(POSITIONS)}, or to axes such as LPS or LPI"
    )


def scanner_to_ras(orientation: str | None, bed_mm: float = 0.0) -> np.ndarray:
    """(4, 4): the map from scanner to patient (RAS) coordinates in mm, with `bed_mm` added along S."""
    name, transform = parse_orientation(orientation), np.diag([0.0, 0, 0, 1])
    for axis, letter in enumerate(POSITIONS.get(name, name)):
        along, backwards = divmod(_DIRECTIONS.index(letter), 2)
        transform[along, axis] = 1 - 2 * backwards
    transform[2, 3] = bed_mm
    return transform @ TO_EQUIPMENT
