"""What the two writers share: a folder that is whole or absent, and values as 16-bit integers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pydicom import Dataset

from lowpet.runtime.errors import InputError

_LARGEST = 32_700  # with room for the slope's rounding


def check_new(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder}: exists; name a new folder for the series")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """An empty folder, which becomes `folder` if the block succeeds."""
    check_new(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        (partial := Path(scratch, "series")).mkdir()
        yield partial
        partial.rename(folder)


def slices_of(data: np.ndarray) -> Iterator[np.ndarray]:
    """Each (row, column) slice of (column, row, height[, frame]) values, frame after frame."""
    for frame in data.reshape(*data.shape[:3], -1).T:
        yield from frame


def quantised(values: np.ndarray) -> tuple[np.ndarray, str]:
    """Signed integers, and the slope that restores the values. DICOM has no mark for missing data, so those are 0."""
    values = np.where(np.isfinite(values), values, 0).astype(float)
    slope = decimal(np.abs(values).max() / _LARGEST or 1.0)
    return np.rint(values / float(slope)).astype(np.int16, order="C"), slope


def decimal(value: float) -> str:
    """Within the 16 characters of a decimal string."""
    return f"{value + 0.0:.9g}"


def item(**attributes: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset
