"""Where the table and the MR's centre lie, from the private headers of the mMR's DICOM files.

The conventions are NiftyPET's (Markiewicz et al. 2018). No real file was at hand to check them.
"""

import re
from pathlib import Path

import numpy as np
lazy import pydicom

from lowpet.formats.siemens.wrappers import is_dicom, open_raw, quiet_pydicom
from lowpet.runtime.errors import InputError

GANTRY_OFFSET, TABLE_ORIGIN, TABLE_HOME = "GantryOffset", "TablePositionOrigin", "GantryTableHomeOffset"
Positions = dict[str, np.ndarray]  # three numbers in mm, under each of those names that is known

_SERIES_TAGS, _SOFTWARE_TAG = (0x00291120, 0x00291020), 0x00181020
_NAME_BYTES, _ENTRY_BYTES = 64, 240  # of an entry in a CSA header: its name, and the whole with three values
_NUMBER = re.compile(rb"(?<=\0\0\0)-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?(?= *\0)")
_MOST_GANTRY_OFFSET_MM = 10.0
_NEAREST_HOME_MM = 200.0  # along the axis; a header may hold further entries of that name, with zeros


@quiet_pydicom()
def _read(path: Path, start: int = 0) -> Positions:
    try:
        with path.open("rb") as file:
            file.seek(start)
            dataset = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=[*_SERIES_TAGS, _SOFTWARE_TAG])
        content = b"".join(bytes(dataset[tag].value or b"") for tag in _SERIES_TAGS if tag in dataset)
        software = str(dataset.get("SoftwareVersions", ""))
    except Exception as error:  # pydicom has many kinds, and their texts can quote the file's contents
        raise InputError(f"{path}: the DICOM part is damaged or cut off ({type(error).__name__})") from None
    found: Positions = {}
    for name in (GANTRY_OFFSET, TABLE_ORIGIN, TABLE_HOME):
        for entry in re.finditer(name.encode() + b"\0", content):
            values = _NUMBER.findall(content, entry.start() + _NAME_BYTES, entry.start() + _ENTRY_BYTES)[:3]
            if len(values) == 3 and (name != TABLE_HOME or abs(float(values[2])) > _NEAREST_HOME_MM):
                found.setdefault(name, np.array(list(map(float, values))))
    if GANTRY_OFFSET in found and "B18P" in software:
        found[GANTRY_OFFSET] *= -1
    return found


def of_listmode(path: Path) -> Positions:
    """Of an mMR scan in any of its forms. An Interfile header holds none."""
    raw = open_raw(path)
    if is_dicom(raw.header.path):
        found = _read(raw.header.path)
    else:
        found = _read(raw.data, raw.size) if raw.data == raw.header.path else {}  # a .ptd ends with its DICOM part
    if not np.abs(offset_mm := found.get(GANTRY_OFFSET, np.zeros(3))).max() <= _MOST_GANTRY_OFFSET_MM:
        raise InputError(
            f"{path}: its {GANTRY_OFFSET} is {offset_mm.tolist()} mm, where about 1 mm is usual; export the scan again"
        )
    return found


def of_series(path: Path) -> Positions:
    """What a DICOM image series tells of the scanner itself. Any other file tells nothing."""
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    first = next((file for file in files if file.is_file() and is_dicom(file)), None)
    return {name: mm for name, mm in (_read(first) if first else {}).items() if name == TABLE_HOME}
