"""ECAT 7 images, with their frames' times."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from nibabel import ecat

from lowpet.formats.pet_fields import safe_facts
from lowpet.image.image import Image
from lowpet.runtime.errors import InputError

_HEAD_FIRST_SUPINE = 3
_FIRST_DIRECTORY_BLOCK = 2  # counted from 1
_DECAY_CORRECTED = 1 << 9  # in a frame's processing code
_LATEST_INJECTION_S = 30 * 86_400  # a larger gap from the scan means that one of the two times was never set
_NUCLIDE = re.compile(r"([A-Za-z]{1,2})-?(\d{1,3})")


def _text(header: ecat.EcatHeader, key: str) -> str:
    return str(header[key].item().partition(b"\0")[0].decode("latin-1").strip())


def load_ecat(path: Path) -> ecat.EcatImage:
    """nibabel follows the links between the directory's blocks without end if they form a loop, so they are checked."""
    with path.open("rb") as file:
        word = f"{ecat.EcatHeader.from_fileobj(file).endianness}i4"
        blocks, seen, block = min(path.stat().st_size, 1 << 31) // ecat.BLOCK_SIZE, set[int](), _FIRST_DIRECTORY_BLOCK
        while not seen or block > _FIRST_DIRECTORY_BLOCK:
            if block in seen or block > blocks:
                raise InputError("its directory of frames is damaged or cut off; export it again")
            seen.add(block)
            file.seek((block - 1) * ecat.BLOCK_SIZE)
            block = int(np.frombuffer(file.read(8), word)[1])
    return ecat.EcatImage.from_filename(path)


def from_ecat(image: ecat.EcatImage, facts: dict[str, Any]) -> Image:
    """The frames in time order, along R, A and S and centred on the origin. The sidecar's `facts` come first.

    The file's axes are the gantry's: for a patient lying head first and supine they run left, back and to the feet.
    """
    header, subheaders = image.header, image.get_subheaders()
    position = facts.get("PatientPosition") or ("HFS" if header["patient_orientation"] == _HEAD_FIRST_SUPINE else None)
    if str(position).upper() != "HFS":
        stated = position or ecat.patient_orient_codes.get(int(header["patient_orientation"]), "unknown")
        raise InputError(
            f"the patient's position is {stated}, and ECAT images are placed only for head first, supine. If that is "
            'how the patient lay, put {"PatientPosition": "HFS"} in a .json file of the same stem; if not, convert '
            "the image to NIfTI and check left and right"
        )
    if header["num_gates"] > 1 or header["num_bed_pos"] > 0:
        raise InputError("holds several gates or bed positions; give a file with one volume for each frame")
    stored = subheaders.subheaders
    if len(stored) < header["num_frames"]:
        raise InputError(f"holds {len(stored)} of its {header['num_frames']} frames; it is damaged or cut off")
    order = sorted(range(len(stored)), key=lambda row: (stored[row]["frame_start_time"], image.get_mlist()[row, 0]))
    frames, shape = [stored[row] for row in order], subheaders.get_shape()
    data = np.empty((*shape, len(frames)), np.float32, "F")
    calibration = float(header["ecat_calibration_factor"]) or 1.0
    for index, row in enumerate(order):
        scale = np.float32(calibration * float(stored[row]["scale_factor"]))
        data[..., index] = subheaders.raw_data_from_fileobj(row, "neurological") * scale  # all three axes reversed
    affine = np.diag(np.array(subheaders.get_zooms(), float))
    affine[:3, 3] = -np.diag(affine)[:3] * (np.array(shape) - 1) / 2
    own = safe_facts(_fields(header, frames), "the ECAT header")
    if "FrameTimesStart" in facts:  # the sidecar may count from another time zero
        own = {key: value for key, value in own.items() if not key.endswith(("Start", "Time"))}
    return Image(data, affine, own | facts)


def ecat_bytes(image: ecat.EcatImage) -> tuple[Path, int]:
    """The file, and the size that it has if every frame is whole."""
    subheaders, blocks = image.get_subheaders(), image.get_mlist()[:, 1]
    ends = [
        int(blocks[row]) * ecat.BLOCK_SIZE + np.prod(subheaders.get_shape(row)) * image.get_data_dtype(row).itemsize
        for row in range(len(subheaders.subheaders))
    ]
    return Path(image.get_filename()), int(max(ends))


def _fields(header: ecat.EcatHeader, frames: list[np.ndarray]) -> dict[str, Any]:
    """Times are counted from the scan's start. The patient's details serve only to find them in the other text."""
    corrected = all(frame["corrections_applied"] & _DECAY_CORRECTED for frame in frames)
    injection_s = int(header["dose_start_time"]) - int(header["scan_start_time"])
    nuclide = _NUCLIDE.fullmatch(_text(header, "isotope_name"))
    fields: dict[str, Any] = {
        "Modality": "PT",
        "Units": _text(header, "data_units") if header["ecat_calibration_factor"] else "arbitrary",
        "TracerName": _text(header, "radiopharmaceutical"),
        "TracerRadionuclide": nuclide and nuclide[1].capitalize() + nuclide[2],
        "RadionuclideHalfLife": float(header["isotope_halflife"]) or None,
        "PatientPosition": "HFS",
        "ScanStart": 0,
        "FrameTimesStart": [int(frame["frame_start_time"]) / 1000 for frame in frames],
        "FrameDuration": [int(frame["frame_duration"]) / 1000 for frame in frames],
        "ImageDecayCorrected": corrected,
    }
    if corrected:
        fields["DecayCorrectionFactor"] = [float(frame["decay_corr_fctr"]) for frame in frames]
    if header["dose_start_time"] and -_LATEST_INJECTION_S < injection_s <= sum(fields["FrameDuration"]):
        fields["InjectionStart"] = injection_s
    people = ("patient_id", "patient_name", "physician_name", "operator_name")
    return fields | {key: _text(header, key) for key in people}
