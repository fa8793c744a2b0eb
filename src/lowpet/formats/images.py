"""Images in and out: NIfTI with a JSON sidecar, and DICOM series."""

import json
import zlib
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from lowpet import __version__
from lowpet.formats.interfile import Header
from lowpet.formats.siemens.wrappers import is_dicom
from lowpet.image.image import MOST_VOXELS, Image
from lowpet.runtime.atomic import atomic
from lowpet.runtime.errors import InputError
lazy from lowpet.formats.dicom import read_series

SIDECAR_FORMAT = 1
_MOST_SIDECAR_BYTES = 1 << 26
_SMALLEST_VOXEL_MM, _WIDEST_MM = 0.01, 4000.0
_SUFFIXES = (".nii.gz", ".nii")
_MOST_FRAMES = 10_000
_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}

# Another program's sidecar can hold patient details, so only these facts are taken from it.
_UNITS = {
    name.lower(): name
    for name in ("Bq/mL", "kBq/mL", "MBq/mL", "g/mL", "SUV", "arbitrary", "1/cm", "1/mm", "1/m", "1e-4/cm", "HU")
}
_SAFE_NUMBERS = (
    "DecayCorrectionFactor",
    "FrameDuration",
    "FrameTimesStart",
    "ImageDecayCorrected",
    "ImageDecayCorrectionTime",
    "InjectionStart",
    "ScanStart",
)


def beside(image: Path, suffix: str) -> Path:
    """The file of the same stem as a NIfTI image."""
    for ending in _SUFFIXES:
        if image.name.lower().endswith(ending):
            return image.with_name(image.name[: -len(ending)] + suffix)
    raise InputError(f"{image}: a NIfTI image's name must end in .nii.gz or .nii")


def _numeric(value: object) -> bool:
    return all(isinstance(item, int | float) for item in (value if isinstance(value, list) else [value]))


def read_sidecar(image: Path) -> dict[str, Any]:
    if not (path := beside(image, ".json")).is_file():
        return {}
    if path.stat().st_size > _MOST_SIDECAR_BYTES:
        raise InputError(f"{path}: a sidecar may have at most {_MOST_SIDECAR_BYTES:,} bytes")
    try:
        facts = dict(json.loads(path.read_bytes()))
    except TypeError, ValueError, RecursionError:
        raise InputError(f"{path}: not a JSON object; mend or remove it") from None
    if "LowpetFormat" in facts:
        if facts["LowpetFormat"] != SIDECAR_FORMAT:
            raise InputError(f"{path}: has format {facts['LowpetFormat']!r}, not {SIDECAR_FORMAT}; upgrade lowpet")
        return facts
    safe = {key: facts[key] for key in _SAFE_NUMBERS if _numeric(facts.get(key))}
    units = _UNITS.get(str(facts.get("Units")).lower())
    return safe | ({"Units": units} if units else {})


def _read_nifti(path: Path, series: bool) -> Image:
    try:
        image = nib.load(path)
        if np.prod(image.shape, dtype=float) > MOST_VOXELS:
            raise InputError(f"{path}: has shape {image.shape}; the limit is {MOST_VOXELS:,} voxels")
        if np.prod(image.shape[3:], dtype=float) > _MOST_FRAMES:
            raise InputError(f"{path}: has shape {image.shape}; the limit is {_MOST_FRAMES} frames")
        if image.get_data_dtype().kind not in "iuf":
            raise InputError(f"{path}: holds {image.get_data_dtype()} values, not real numbers")
        data = image.get_fdata(dtype=np.float32)
    except InputError:
        raise
    except (
        ImageFileError,
        HeaderDataError,
        EOFError,
        OSError,
        ValueError,
        zlib.error,
    ):
        raise InputError(f"{path}: not a whole NIfTI image; it is damaged or cut off") from None
    if not (image.header["sform_code"] or image.header["qform_code"]):
        raise InputError(f"{path}: its header gives no position (sform and qform codes are 0); export it with one")
    while data.ndim > 3 + series and data.shape[-1] == 1:
        data = data[..., 0]
    to_mm = _MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1.0)
    return Image(data, np.diag([to_mm] * 3 + [1]) @ image.affine, read_sidecar(path))


def read_image(path: Path, *, series: bool = False, constant: bool = False) -> Image:
    """A float32 image in patient coordinates. It may be 4D only with `series`, and uniform only with `constant`."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file() and path.name.lower().endswith(_SUFFIXES):
        volume = _read_nifti(path, series)
    else:
        if path.is_file() and not is_dicom(path):
            raise InputError(f"{path}: not an image; give a .nii or .nii.gz file, or a DICOM series")
        volume = read_series(path)
    return checked(volume, path, series=series, constant=constant)


def image_files(path: Path) -> list[Path]:
    """The files or folders on which reading this image or mu-map depends."""
    if path.is_dir():
        return [path]
    if path.name.lower().endswith(_SUFFIXES):
        return [path, beside(path, ".json")]
    if header := Header.read(path):
        return [path, header.data_file()]
    return [file for file in sorted(path.parent.iterdir()) if file.is_file() and is_dicom(file)]


def checked(volume: Image, path: Path, *, series: bool = False, constant: bool = False) -> Image:
    if volume.data.ndim not in ((3, 4) if series else (3,)) or volume.data.size == 0:
        raise InputError(f"{path}: has shape {volume.data.shape}; give a 3D{' or 4D' * series} image")
    if not np.isfinite(volume.affine).all() or abs(np.linalg.det(volume.affine)) < 1e-9:
        raise InputError(f"{path}: its affine gives the voxels no volume; export it with its geometry")
    if volume.voxel_mm.min() < _SMALLEST_VOXEL_MM or (volume.voxel_mm * volume.shape).max() > _WIDEST_MM:
        raise InputError(
            f"{path}: has {volume.shape} voxels of {' x '.join(f'{mm:.3g}' for mm in volume.voxel_mm)} mm; they must "
            f"be at least {_SMALLEST_VOXEL_MM} mm and span at most {_WIDEST_MM:.0f} mm, so check its units"
        )
    if bad := volume.data.size - np.count_nonzero(np.isfinite(volume.data)):
        raise InputError(f"{path}: {bad:,} voxels are NaN or infinite; replace them, with 0 if they are background")
    if not constant and np.ptp(volume.data) == 0:
        raise InputError(f"{path}: every voxel is {volume.data.flat[0]:g}; give an image that shows something")
    return volume


def write_image(volume: Image, path: Path) -> None:
    """Write the sidecar, then the image: an image that exists is whole and has its sidecar."""
    image = nib.Nifti1Image(
        volume.data if volume.data.dtype == np.uint8 else volume.data.astype(np.float32), volume.affine
    )
    image.set_sform(volume.affine, "scanner")
    image.set_qform(volume.affine, "scanner")
    image.header.set_xyzt_units("mm", "sec")
    facts = volume.facts | {"SoftwareName": "lowpet", "SoftwareVersion": __version__, "LowpetFormat": SIDECAR_FORMAT}
    with atomic(path) as partial_image, atomic(beside(path, ".json")) as partial_sidecar:
        nib.save(image, partial_image)
        partial_sidecar.write_text(json.dumps(facts, indent=1, sort_keys=True) + "\n")
