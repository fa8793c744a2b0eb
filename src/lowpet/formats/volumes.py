"""The formats that nibabel reads, as images in patient coordinates."""

import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.ecat import EcatImage
from nibabel.openers import ImageOpener
from nibabel.spatialimages import SpatialImage

from lowpet.formats.ecat import ecat_bytes, from_ecat, load_ecat
from lowpet.formats.image_names import ending, parts
from lowpet.formats.sidecars import read_sidecar
from lowpet.image.image import MOST_VOXELS, Image
from lowpet.runtime.errors import InputError, about

TIME_STEP = "TimeStep"  # the fact that holds a header's seconds between frames
_MOST_FRAMES = 10_000
_LONGEST_FOOTER = 1 << 16
# By NIfTI's codes. Where it gives no unit, mm and seconds are meant; a fourth axis in Hz or ppm is not time.
_SPACE_BITS, _MM_PER_UNIT = 0o07, {1: 1000.0, 3: 0.001}
_TIME_BITS, _S_PER_UNIT = 0o70, {0: 1.0, 8: 1.0, 16: 1e-3, 24: 1e-6}


@contextmanager
def _decoding(name: object) -> Iterator[None]:
    with about(name), warnings.catch_warnings(action="ignore"):
        try:
            yield
        except InputError:
            raise
        except ModuleNotFoundError as error:
            raise InputError(
                f"reading it needs the package {error.name}; install that, or convert the image to NIfTI"
            ) from None
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"cannot open {error.filename or 'it'}, which holds a part of the image") from None
        except Exception:  # each of nibabel's readers has errors of its own, and their texts can quote the header
            raise InputError(
                "not a whole image of a kind that nibabel reads; it is damaged or cut off, so export it again"
            ) from None


def read_volume(path: Path) -> Image:
    with _decoding(path):
        if path.stat().st_size and ending(path) in (".hdr", ".img") and len(parts(path)) == 1:
            raise InputError("is one half of a .hdr and .img pair; put the other beside it")
        image = load_ecat(path) if ending(path) == ".v" else nib.load(path)
    return from_nibabel(image, path)


def from_nibabel(image: SpatialImage, name: object) -> Image:
    """With the facts of its sidecar, if it comes from a file. The values are float32, and are not yet checked."""
    file = Path(image.get_filename()) if image.get_filename() else None
    facts = read_sidecar(file) if file and ending(file) else {}
    with _decoding(name):
        shape, time_axis = tuple(map(int, image.shape)), _time_axis(image)
        if math.prod(shape) > MOST_VOXELS:
            raise InputError(f"has shape {shape}; the limit is {MOST_VOXELS:,} voxels")
        if math.prod(shape[3:] if time_axis == 3 else shape[time_axis : time_axis + 1]) > _MOST_FRAMES:
            raise InputError(f"has shape {shape}; the limit is {_MOST_FRAMES} frames")
        if isinstance(image, EcatImage):
            _check_whole(*ecat_bytes(image))
            return from_ecat(image, facts)
        stored = image.dataobj
        if (dtype := getattr(stored, "dtype", image.get_data_dtype())).kind not in "biuf":
            raise InputError(f"holds {dtype} values, not real numbers")
        if isinstance(getattr(stored, "file_like", None), str):
            _check_whole(Path(stored.file_like), getattr(stored, "offset", 0) + math.prod(shape) * dtype.itemsize)
        affine = _affine_mm(image, file)
        data = image.get_fdata(dtype=np.float32, caching="unchanged")
        if data.ndim > 3:
            data = np.moveaxis(data, time_axis, 3)
            if 0 < (step_s := _time_step_s(image, time_axis)) < np.inf:
                facts[TIME_STEP] = step_s
        return Image(data, affine, facts)


def _time_axis(image: SpatialImage) -> int:
    """MINC names its axes, and usually has time first."""
    if not isinstance(image, nib.Minc1Image) or not nib.is_proxy(image.dataobj):
        return 3
    names = image.dataobj.minc_file._dim_names
    return next((axis for axis, name in enumerate(names) if not name.endswith("space")), 3)


def _check_whole(file: Path, size: int) -> None:
    """nibabel asks for all of the memory before it reads, so the file's length is checked first."""
    with file.open("rb") as raw:
        if file.suffix.lower() in (".gz", ".mgz"):  # gzip ends with the length, which saves unpacking it twice
            raw.seek(-4, os.SEEK_END)
            if (int.from_bytes(raw.read(4), "little") - size) % (1 << 32) < _LONGEST_FOOTER:
                return
    with ImageOpener(file) as unpacked:
        unpacked.seek(max(size - 1, 0))
        if not unpacked.read(1):
            raise InputError(f"has fewer than the {size:,} bytes that its header declares; it is damaged or cut off")


def _affine_mm(image: SpatialImage, file: Path | None) -> np.ndarray:
    """nibabel makes up a position for a file that has none, and left and right would then be a guess."""
    header, to_mm, lack = image.header, 1.0, None
    if image.affine is None:
        lack = "it has no affine"
    elif isinstance(image, nib.Nifti1Pair):
        to_mm = _MM_PER_UNIT.get(int(header["xyzt_units"]) & _SPACE_BITS, 1.0)
        lack = None if header["sform_code"] or header["qform_code"] else "sform and qform codes are 0"
    elif file and nib.is_proxy(image.dataobj):
        if isinstance(image, nib.AnalyzeImage) and not any(ending(part) == ".mat" for part in parts(file)):
            lack = "it is Analyze, without SPM's .mat file"
        elif isinstance(image, nib.MGHImage):
            with ImageOpener(file) as unpacked:
                lack = None if any(unpacked.read(30)[28:]) else "its goodRASFlag is 0"
    if lack:
        raise InputError(f"its header gives no position ({lack}); export it with one")
    return np.asarray(np.diag([to_mm] * 3 + [1]) @ image.affine)


def _time_step_s(image: SpatialImage, axis: int) -> float:
    step = float(getattr(image.dataobj, "minc_file", image.header).get_zooms()[axis])
    if isinstance(image, nib.Nifti1Pair):
        return step * _S_PER_UNIT.get(int(image.header["xyzt_units"]) & _TIME_BITS, 0.0)
    return step / 1000 if isinstance(image, nib.MGHImage) else step


def to_nifti(volume: Image) -> nib.Nifti1Image:
    """float32 with NaN where data are missing, or uint8 for labels. The header holds no text."""
    data = volume.data
    if data.dtype != np.uint8:
        data = data.astype(np.float32, copy=False)
        data = data if volume.missing is None else np.where(volume.missing, np.float32("nan"), data)
    image = nib.Nifti1Image(data, volume.affine)
    image.set_sform(volume.affine, "scanner")
    image.set_qform(volume.affine, "scanner")
    image.header.set_xyzt_units("mm", "sec")
    if TIME_STEP in volume.facts or data.ndim > 3:
        image.header["pixdim"][4] = volume.facts.get(TIME_STEP) or _even_step_s(volume.facts)
    return image


def _even_step_s(facts: dict[str, Any]) -> float:
    """The time between frames, or 0 where they are not evenly spaced."""
    steps_s = np.diff(np.ravel(facts.get("FrameTimesStart", [])))
    return float(steps_s[0]) if len(steps_s) and steps_s[0] > 0 and np.allclose(steps_s, steps_s[0]) else 0.0
