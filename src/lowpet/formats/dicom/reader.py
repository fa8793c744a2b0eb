"""A DICOM series as an image."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lowpet.formats.dicom.facts import pet_facts
from lowpet.formats.dicom.scaling import Rescale, rescale_of, units_of
from lowpet.formats.dicom.stack import Stack, read_stack
from lowpet.formats.siemens.wrappers import quiet_pydicom
from lowpet.image.image import Image
from lowpet.runtime.errors import about
from lowpet.runtime.warnings import recording, warn, with_warnings


@dataclass(frozen=True, eq=False)
class Series:
    """All that the headers say. The image's values are each slice's rescaled values times its gain."""

    stack: Stack
    rescales: list[Rescale]
    gains: np.ndarray
    facts: dict[str, Any]

    @classmethod
    def open(cls, path: Path) -> Series:
        stack = read_stack(path)
        rescales, modality = list(map(rescale_of, stack.slices)), stack.slices[0].text("Modality")
        facts, gains = units_of(stack.slices, rescales)
        if modality == "PT":
            facts, decay = pet_facts(stack, facts)
            gains = gains * decay
        return cls(
            stack, rescales, gains, {"Modality": modality if modality in ("PT", "MR", "CT") else "other"} | facts
        )


def read_series(path: Path) -> Image:
    """The one series in a folder, or the series to which one file belongs, in the units that it is stored in."""
    with quiet_pydicom(), about(path), recording() as warnings:
        series = Series.open(path)
        slopes, intercepts = series.gains * np.transpose([(each.slope, each.intercept) for each in series.rescales])
        data = series.stack.values(slopes, intercepts)
        for key, found in zip(("NumberOfSlices", "NumberOfTimeSlices"), data.shape[2:], strict=True):
            if found < (stated := series.stack.slices[0].number(key) or 0):  # archives hold such parts of a series
                warn(f"the DICOM series is not whole: its {key} is {stated:g}, and {found} are there")
    facts = with_warnings(series.facts, warnings) if warnings else series.facts
    return Image(np.ascontiguousarray(data[..., 0]) if data.shape[3] == 1 else data, series.stack.affine, facts)
