"""Finding the files of one series, and noticing those that are too damaged to say where they belong."""

import re
from pathlib import Path

from pydicom import Dataset, dcmread

from lowpet.formats.dicom.attributes import Attributes, damaged, intact
from lowpet.formats.siemens.wrappers import is_dicom
from lowpet.image.image import MOST_VOXELS
from lowpet.runtime.errors import InputError

_SLICE_SUFFIXES = ".dcm", ".ima", ".dicom"


def series_headers(path: Path) -> dict[Path, Dataset]:
    """The headers of the one image series in a folder, or of the series to which a file belongs."""
    folder = path if path.is_dir() else path.parent
    found = sorted(path.rglob("*") if path.is_dir() else folder.iterdir())
    files = [file for file in found if file.is_file() and (file == path or not _hidden(file.relative_to(folder)))]
    headers = {file: _header(file) for file in files if is_dicom(file)}
    images = {file: _series(header) for file, header in headers.items() if "Rows" in header}
    series = set(images.values()) if path.is_dir() else {images[path]} if path in images else set()
    members = {file: headers[file] for file, uid in images.items() if uid in series}
    if len(series) > 1 or not (members or headers):
        raise InputError(
            f"holds {len(series)} DICOM image series, not one; give the series' own folder or one of its files"
        )
    if not members:
        raise InputError("holds no DICOM image, or is cut off before it; give an image series")

    classes, names = set(map(_storage_class, members.values())), set(map(_name_pattern, members))
    folders = {file.parent for file in members}
    for file in files:
        if file not in headers:
            if _name_pattern(file) in names or (file.suffix.lower() in _SLICE_SUFFIXES and file.parent in folders):
                raise damaged(file, "it is named like a slice, and is not DICOM")
        elif file not in images and _could_belong(headers[file], series, classes):
            raise damaged(file, "it has no image")
    count = 0.0
    for header in members.values():
        size = Attributes((header,)).positive
        count += (size("Rows") or 0) * (size("Columns") or 0) * (size("NumberOfFrames") or 1)
    if count > MOST_VOXELS:
        raise InputError(f"has {count:,.0f} voxels; the limit is {MOST_VOXELS:,}")
    for file, header in members.items():
        if not any(key in header for key in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
            raise damaged(file, "it has no pixels")
    return members


def _hidden(relative: Path) -> bool:
    """Such as the companions that macOS makes, or what a process left when it was killed."""
    return any(part.startswith(".") for part in relative.parts)


def _header(file: Path) -> Dataset:
    with intact(file):
        return dcmread(file, defer_size=1024)


def _series(header: Dataset) -> str:
    return Attributes((header,)).text("SeriesInstanceUID")


def _storage_class(header: Dataset) -> str:
    attributes = Attributes((header.file_meta, header))
    return attributes.text("MediaStorageSOPClassUID") or attributes.text("SOPClassUID")


def _could_belong(header: Dataset, series: set[str], classes: set[str]) -> bool:
    """A cut leaves the start of an identifier, or none of it. Reports and directories are of other classes."""
    same_class = any(name.startswith(_storage_class(header)) for name in classes)
    return same_class and any(uid.startswith(_series(header)) for uid in series)


def _name_pattern(file: Path) -> Path:
    return file.with_name(re.sub(r"\d+", "0", file.name))
