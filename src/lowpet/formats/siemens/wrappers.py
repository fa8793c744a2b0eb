"""Finding the header and the data of a Siemens raw file, however it was exported."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

lazy import pydicom

from lowpet.formats.interfile import MOST_HEADER_BYTES, Header
from lowpet.runtime.errors import InputError

_HEADER_TAGS, _DATA_TAG, _WEIGHT_TAG = (0x00291010, 0x00291110), 0x7FE11010, 0x00101030
_PTD_MARK = b"LARGE_PET_LM_RAWDATA"
_DICOM_START = bytes(128) + b"DICM"


@dataclass(frozen=True)
class RawFile:
    """A header, and the bytes that it describes. Of a DICOM wrapper's patient details only the weight is read."""

    header: Header
    data: Path
    offset: int
    size: int
    weight_kg: float | None = None


def open_raw(path: Path) -> RawFile:
    """From an Interfile header or its data file, a .dcm or its .bf, a single DICOM file, or a .ptd."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if header := Header.read(path):
        return _described_by(header)
    if is_dicom(path):
        return _from_dicom(path)
    if raw := _from_ptd(path):
        return raw
    for other in sorted(path.parent.iterdir()):
        if other.stem == path.stem and path.suffix.lower() == ".bf" and other.is_file() and is_dicom(other):
            return _from_dicom(other)
        header = Header.read(other) if ".hdr" in other.name.lower() and other.is_file() else None
        if header and header.text("name of data file") == path.name:
            return _described_by(header)
    raise InputError(
        f"{path}: not PETSIRD, an Interfile header, DICOM or .ptd, and no header beside it names it; give the header"
    )


def _described_by(header: Header) -> RawFile:
    data, offset = header.data_file(), int(header.positive("data offset in bytes") or 0)
    return RawFile(header, data, offset, max(data.stat().st_size - offset, 0))


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


@contextmanager
def quiet_pydicom() -> Iterator[None]:
    """Its warnings, which it also logs, quote values, and those can identify a patient."""
    logger = logging.getLogger("pydicom")
    before, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.disabled = before


@quiet_pydicom()
def _unwrap(file: BinaryIO, path: Path) -> tuple[Header, float | None, tuple[int, int] | None]:
    """The header, the weight, and where the embedded data lie, without reading those."""
    try:
        dataset = pydicom.dcmread(file, defer_size=4096, specific_tags=[*_HEADER_TAGS, _DATA_TAG, _WEIGHT_TAG])
        places: dict[int, tuple[int, int]] = {}
        for tag in (*_HEADER_TAGS, _DATA_TAG):
            if isinstance(element := dataset.get_item(tag, keep_deferred=True), pydicom.dataelem.RawDataElement):
                places[tag] = (element.value_tell, element.length)
        weight_kg = stated if 0 < (stated := float(dataset.get("PatientWeight") or 0)) < 1000 else None
    except Exception as error:  # pydicom has many kinds, and their texts can quote the file's contents
        raise InputError(f"{path}: the DICOM part is damaged or cut off ({type(error).__name__})") from None
    for start, size in (places[tag] for tag in _HEADER_TAGS if tag in places):
        file.seek(start)
        content = file.read(min(size, MOST_HEADER_BYTES))
        if b"!INTERFILE" in content and not content.startswith(b"SV10"):
            return Header.parse(content, path), weight_kg, places.get(_DATA_TAG)
    raise InputError(f"{path}: this DICOM file holds no Siemens raw-data header; export the scan as raw data")


def _from_dicom(path: Path) -> RawFile:
    with path.open("rb") as file:
        header, weight_kg, embedded = _unwrap(file, path)
    for beside in (path.with_suffix(".bf"), path.with_suffix(".BF")):
        if beside.is_file() and beside.stat().st_size >= (embedded[1] if embedded else 0):
            return RawFile(header, beside, 0, beside.stat().st_size, weight_kg)
    if not embedded or not embedded[1]:
        raise InputError(f"{path}: holds no data, and {path.with_suffix('.bf').name} is not beside it; copy it there")
    return RawFile(header, path, embedded[0], min(embedded[1], path.stat().st_size - embedded[0]), weight_kg)


def _from_ptd(path: Path) -> RawFile | None:
    """The data come first and a whole DICOM file last."""
    with path.open("rb") as file:
        begin = file.seek(max(path.stat().st_size - MOST_HEADER_BYTES, 0))
        tail = file.read()
    if tail.endswith(_PTD_MARK):
        end = len(tail) - len(_PTD_MARK) - 4
        start = end - int.from_bytes(tail[end : end + 4], "little")
    else:
        start, end = tail.rfind(_DICOM_START), len(tail)
    if start < 0:
        if path.suffix.lower() == ".ptd":
            raise InputError(f"{path}: the header at the end of this .ptd file is missing; it was cut off in copying")
        return None
    header, weight_kg, _ = _unwrap(io.BytesIO(tail[start:end]), path)
    return RawFile(header, path, 0, begin + start, weight_kg)
