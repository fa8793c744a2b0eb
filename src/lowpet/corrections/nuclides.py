"""Positron emitters, for files that name the nuclide and no more."""

import re
from typing import NamedTuple

from lowpet.runtime.errors import InputError


class Nuclide(NamedTuple):
    half_life_s: float
    branching: float  # positrons for each decay
    meaning: str  # and its two codes, in DICOM's context group 4020
    sct: str
    srt: str


NUCLIDES = {
    "C11": Nuclide(1221.7, 0.9975, "^11^Carbon", "40565003", "C-105A1"),
    "N13": Nuclide(598.0, 0.9982, "^13^Nitrogen", "21576001", "C-107A1"),
    "O15": Nuclide(122.3, 0.9989, "^15^Oxygen", "129504001", "C-B1038"),
    "F18": Nuclide(6586.2, 0.9686, "^18^Fluorine", "77004003", "C-111A1"),
    "Na22": Nuclide(8.211e7, 0.9036, "^22^Sodium", "71633006", "C-155A1"),
    "Cu64": Nuclide(45721.0, 0.1752, "^64^Copper", "3932008", "C-127A2"),
    "Ga68": Nuclide(4063.0, 0.8888, "^68^Gallium", "35337001", "C-131A3"),
    "Ge68": Nuclide(2.341e7, 0.8888, "^68^Germanium", "53315004", "C-128A2"),
    "Rb82": Nuclide(75.5, 0.9540, "^82^Rubidium", "79197006", "C-159A2"),
    "Zr89": Nuclide(282300.0, 0.2280, "^89^Zirconium", "63360001", "C-168A4"),
    "I124": Nuclide(360800.0, 0.2270, "^124^Iodine", "40937006", "C-114A5"),
}


def nuclide_name(text: str) -> str | None:
    """'Ga68' for Ga-68, 68Ga, ga 68 or Gallium-68. It need not be in the table."""
    letters, digits = re.findall(r"[a-z]+", text[:64].lower()), re.findall(r"\d+", text[:64])
    if len(letters) != 1 or len(digits) != 1:
        return None
    spelled = (name for name, each in NUCLIDES.items() if each.meaning.lower() == f"^{digits[0]}^{letters[0]}")
    return next(spelled, letters[0].capitalize() + digits[0] if len(letters[0]) <= 2 and len(digits[0]) <= 3 else None)


def parse_nuclide(text: str) -> str:
    if (name := nuclide_name(text)) is None or name not in NUCLIDES:
        raise InputError(f"the nuclide {text!r} is not known; choose from {', '.join(NUCLIDES)}")
    return name
