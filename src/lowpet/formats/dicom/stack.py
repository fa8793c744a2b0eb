"""Slices in their order in space and time, and their values."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut, get_decoder, pixel_array

from lowpet.formats.dicom.attributes import Slice, damaged, intact, slices_in
from lowpet.formats.dicom.files import series_headers
from lowpet.formats.dicom.times import acquisition_starts
from lowpet.runtime.errors import InputError

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_SAME_HEIGHT_MM = 0.02
# After the acquisition's start, what orders the slices of one height. Instance numbers can run backwards in time.
_ORDER = "FrameReferenceTime", "TemporalPositionIndex", "TemporalPositionIdentifier", "TriggerTime", "ImageIndex"


@dataclass(frozen=True, eq=False)
class Stack:
    """The slices of a series, frame after frame and from the lowest up in each, with the affine to RAS."""

    slices: list[Slice]
    shape: tuple[int, int, int, int]  # columns, rows, heights and frames
    affine: np.ndarray

    def by_file(self) -> Iterator[list[tuple[int, Slice]]]:
        """Each file's slices, with their places in `slices`."""
        files = defaultdict(list)
        for place, part in enumerate(self.slices):
            files[part.file].append((place, part))
        return iter(files.values())

    def values(self, slopes: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """(column, row, height, frame): each slice's stored values times its slope, plus its intercept."""
        data = np.empty((len(self.slices), *self.shape[1::-1]), np.float32)
        for parts in self.by_file():
            stored = _stored(parts[0][1])
            for place, part in parts:
                data[place] = stored[part.index] * slopes[place] + intercepts[place]
        return data.reshape(self.shape[::-1]).T


def _stored(part: Slice) -> np.ndarray:
    """(frame, row, column) of the slice's file. The header does not keep them."""
    header = part.header
    with intact(part.file):
        syntax = header.file_meta.TransferSyntaxUID
        try:
            known = get_decoder(syntax).is_available
        except NotImplementedError:
            known = False
        if not known:
            raise InputError(
                f"{part.file.name} is stored as {syntax.name}, which cannot be decoded; export it uncompressed"
            )
        copy = Dataset(dict(header.items()))
        copy.file_meta, copy.filename, copy.buffer = header.file_meta, header.filename, header.buffer
        copy.fileobj_type, copy.timestamp = header.fileobj_type, header.timestamp
        stored = pixel_array(copy)
        if "ModalityLUTSequence" in header:
            stored = apply_modality_lut(stored, header)
        return stored.reshape(int(header.get("NumberOfFrames") or 1), header.Rows, header.Columns)


def read_stack(path: Path) -> Stack:
    slices = [part for file, header in series_headers(path).items() for part in slices_in(file, header)]
    row, column, spacing_mm, size = _plane(slices)
    corners_mm = np.array([part.numbers("ImagePositionPatient") for part in slices])
    heights_mm = corners_mm @ np.cross(row, column)
    upwards, starts_s = np.argsort(heights_mm), acquisition_starts(slices)
    levels = np.split(upwards, 1 + np.flatnonzero(np.diff(heights_mm[upwards]) > _SAME_HEIGHT_MM))
    keys = [
        (0.0 if starts_s is None else starts_s[n], *(part.number(key) or 0 for key in (*_ORDER, "InstanceNumber")))
        for n, part in enumerate(slices)
    ]
    levels = [_in_time(level, slices, keys) for level in levels]
    if len(levels) == 1:
        raise InputError("its slices are all at one position; give a series that covers a volume")
    lowest_mm = corners_mm[levels[0][0]]
    step_mm = (corners_mm[levels[-1][0]] - lowest_mm) / (len(levels) - 1)
    strays_mm = np.concatenate([corners_mm[level] - lowest_mm - k * step_mm for k, level in enumerate(levels)])
    uneven_mm = np.diff(corners_mm[[level[0] for level in levels]], axis=0) - step_mm
    limit_mm = 0.05 * np.linalg.norm(step_mm)
    if len(set(map(len, levels))) > 1 or abs(uneven_mm).max() > limit_mm or abs(strays_mm).max() > 10 * limit_mm:
        raise InputError(f"its {len(slices)} slices do not form an evenly spaced volume; some are missing")

    affine = np.eye(4)
    affine[:3] = np.stack([row * spacing_mm[1], column * spacing_mm[0], step_mm, lowest_mm], axis=1)
    ordered = [slices[n] for n in np.transpose(levels).ravel()]
    return Stack(ordered, (int(size[0]), int(size[1]), len(levels), len(levels[0])), LPS_TO_RAS @ affine)


def _plane(slices: list[Slice]) -> list[np.ndarray]:
    """What all slices share: the directions along a row and a column, the pixels' spacing, and their numbers."""
    keys = {"ImageOrientationPatient": 6, "PixelSpacing": 2, "Columns": 1, "Rows": 1, "ImagePositionPatient": 3}
    planes = []
    for part in slices:
        if (part.number("SamplesPerPixel") or 1) != 1:
            raise InputError(f"{part.file.name} is in colour, like a screen capture; give the scanner's own series")
        found = {key: part.numbers(key) for key in keys}
        if lacking := [key for key in keys if len(found[key]) != keys[key]]:
            raise damaged(part.file, f"it has no {lacking[0]}")
        planes.append(np.concatenate(list(found.values()))[:10])
    differs = np.ptp(planes, axis=0) > 1e-3
    if differs.any():
        what = "are not parallel" if differs[:6].any() else "differ in the size or number of their pixels"
        raise InputError(f"its slices {what}; give a series of one volume")
    return np.split(planes[0], [3, 6, 8])


def _in_time(level: np.ndarray, slices: list[Slice], keys: list[tuple[float, ...]]) -> np.ndarray:
    """The slices of one height in order, without copies. Instance UIDs tell nothing, as some exports repeat them."""
    ordered = sorted(level, key=lambda n: (keys[n], slices[n].index))
    kept = ordered[:1]
    for before, n in pairwise(ordered):
        one, other = slices[before], slices[n]
        if (keys[before], one.index) != (keys[n], other.index):
            kept.append(n)
        elif one.number("RescaleSlope") != other.number("RescaleSlope") or not np.array_equal(
            _stored(one)[one.index], _stored(other)[other.index]
        ):
            raise InputError(
                f"{one.file.name} and {other.file.name} differ, and have the same position, time and number; "
                "keep the one that belongs to the series"
            )
    return np.array(kept)
