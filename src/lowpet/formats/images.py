"""Images in and out: any file or object that holds one, checked; and NIfTI with a JSON sidecar."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage
from numpy.typing import ArrayLike
lazy from torch import Tensor

from lowpet.formats.image_names import NIFTI, beside, ending, output_files, parts
from lowpet.formats.interfile import Header
from lowpet.formats.pet_fields import without_identifiers
from lowpet.formats.sidecars import read_sidecar, sidecar_files, sidecar_text
from lowpet.formats.siemens.wrappers import is_dicom
from lowpet.formats.volumes import TIME_STEP, from_nibabel, read_volume, to_nifti
from lowpet.image.image import MOST_VOXELS, Image
from lowpet.runtime.atomic import atomic
from lowpet.runtime.errors import InputError
lazy from lowpet.formats.dicom import read_series

__all__ = [
    "ImageLike",
    "as_image",
    "beside",
    "checked",
    "image_files",
    "output_files",
    "read_image",
    "read_sidecar",
    "write_image",
]

type ImageLike = str | os.PathLike[str] | SpatialImage | Image | np.ndarray | Tensor

_SMALLEST_VOXEL_MM, _WIDEST_MM = 0.01, 4000.0


def _is_volume(path: Path) -> bool:
    """Whether it is for nibabel. DICOM slices can end in .img too, and Interfile headers in .hdr."""
    if ending(path) in NIFTI:
        return not path.is_dir()
    return bool(ending(path)) and path.is_file() and not is_dicom(path) and not Header.read(path)


def read_image(path: str | os.PathLike[str], *, series: bool = False, constant: bool = False) -> Image:
    """A float32 image in patient coordinates. It may be 4D only with `series`, and uniform only with `constant`."""
    if not (path := Path(path).expanduser()).exists():
        raise InputError(f"{path}: no such file or folder")
    if _is_volume(path):
        volume = read_volume(path)
    elif path.is_dir() or is_dicom(path):
        volume = read_series(path)
        volume = replace(volume, facts=without_identifiers(volume.facts, "the DICOM series"))
    else:
        raise InputError(
            f"{path}: not an image; give NIfTI (.nii, .nii.gz, or .hdr and .img), MGZ, MINC, ECAT (.v), PAR/REC, "
            "AFNI or a DICOM series"
        )
    return checked(volume, path, series=series, constant=constant)


def as_image(
    value: ImageLike,
    *,
    voxel_mm: ArrayLike | None = None,
    series: bool = False,
    constant: bool = False,
    name: str = "the image",
) -> Image:
    """`read_image` for a path, a nibabel image, an `Image`, or an array or tensor, which is never changed.

    An array needs `voxel_mm`, one number or three. Its axes are taken to run right, anterior and superior, then over
    the frames, and its centre is the origin. The others keep their own geometry. `name` is for the messages.
    """
    if isinstance(value, str | os.PathLike):
        return read_image(value, series=series, constant=constant)
    if isinstance(value, SpatialImage):
        name = value.get_filename() or name
        volume = from_nibabel(value, name)
    elif isinstance(value, Image):
        volume = replace(value, data=_real(value.data, name), affine=np.asarray(value.affine, float))
    elif hasattr(value, "__array__"):
        data = _real(value, name)
        volume = Image(data, _centred(data.shape, voxel_mm, name))
    else:
        raise InputError(
            f"{name}: is of type {type(value).__name__}; give a path, a nibabel image, a lowpet Image, or an array "
            "or tensor with voxel_mm"
        )
    return checked(volume, name, series=series, constant=constant)


def _real(values: Any, name: str) -> np.ndarray:
    if hasattr(values, "detach"):  # a tensor, on any device and perhaps in a precision that NumPy lacks
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values
    if (array := np.asanyarray(values)).dtype.kind not in "biuf":
        raise InputError(f"{name}: holds {array.dtype} values, not real numbers")
    if array.size > MOST_VOXELS:
        raise InputError(f"{name}: has shape {array.shape}; the limit is {MOST_VOXELS:,} voxels")
    return np.ma.filled(array.astype(np.float32, copy=False), np.nan)


def _centred(shape: tuple[int, ...], voxel_mm: Any, name: str) -> np.ndarray:
    if voxel_mm is None:
        raise InputError(f"{name}: an array has no voxel size; give voxel_mm, as one number or three")
    try:
        sizes_mm = np.broadcast_to(np.asarray(voxel_mm, float), 3)
    except TypeError, ValueError:
        sizes_mm = np.zeros(3)
    if not (np.isfinite(sizes_mm) & (sizes_mm > 0)).all():
        raise InputError(f"voxel_mm is {voxel_mm!r}; give one positive number or three")
    affine = np.diag([*sizes_mm, 1.0])
    affine[:3, 3] = -sizes_mm * (np.array([*shape, 1, 1, 1][:3]) - 1) / 2
    return affine


def image_files(path: Path) -> list[Path]:
    """The files or folders on which reading this image or mu-map depends. Its own sidecar need not exist."""
    if path.is_dir():
        return [path]
    if _is_volume(path):
        return [*parts(path), *sidecar_files(path)]
    if header := Header.read(path):
        return [path, header.data_file()]
    return [file for file in sorted(path.parent.iterdir()) if file.is_file() and is_dicom(file)]


def checked(volume: Image, path: object, *, series: bool = False, constant: bool = False) -> Image:
    """The image without trailing axes of length 1, and with its NaN as zeros that are marked as missing."""
    while volume.data.ndim > 3 + series and volume.data.shape[-1] == 1:
        volume = volume.with_data(volume.data[..., 0])
    if volume.data.ndim not in ((3, 4) if series else (3,)) or volume.data.size == 0:
        raise InputError(f"{path}: has shape {volume.data.shape}; give a 3D{' or 4D' * series} image")
    if volume.affine.shape != (4, 4):
        raise InputError(f"{path}: its affine has shape {volume.affine.shape}; give a 4x4 matrix")
    if not np.isfinite(volume.affine).all() or abs(np.linalg.det(volume.affine)) < 1e-9:
        raise InputError(f"{path}: its affine gives the voxels no volume; export it with its geometry")
    if volume.voxel_mm.min() < _SMALLEST_VOXEL_MM or (volume.voxel_mm * volume.shape).max() > _WIDEST_MM:
        raise InputError(
            f"{path}: has {volume.shape} voxels of {' x '.join(f'{mm:.3g}' for mm in volume.voxel_mm)} mm; they must "
            f"be at least {_SMALLEST_VOXEL_MM} mm and span at most {_WIDEST_MM:.0f} mm, so check its units"
        )
    if not np.isfinite(volume.data).all():
        if infinite := np.count_nonzero(np.isinf(volume.data)):
            raise InputError(f"{path}: {infinite:,} voxels are infinite; replace them, with NaN if they hold no data")
        if (missing := np.isnan(volume.data)).all():
            raise InputError(f"{path}: every voxel is NaN; give an image that shows something")
        data = np.where(missing, 0, volume.data)
        volume = replace(volume, data=data, missing=missing if volume.missing is None else missing | volume.missing)
    if not constant and np.ptp(volume.data) == 0:
        raise InputError(f"{path}: every voxel is {volume.data.flat[0]:g}; give an image that shows something")
    return volume


def write_image(volume: Image, path: str | os.PathLike[str]) -> None:
    """Write the sidecar, then the image: an image that exists is whole and has its sidecar."""
    image, sidecar = output_files(Path(path).expanduser())
    facts = {key: value for key, value in volume.facts.items() if key != TIME_STEP}
    with atomic(image) as partial_image, atomic(sidecar) as partial_sidecar:
        nib.save(to_nifti(volume), partial_image)
        partial_sidecar.write_text(sidecar_text(facts))
