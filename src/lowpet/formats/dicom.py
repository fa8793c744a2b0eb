"""A DICOM series as a volume, of which only geometry, modality and units are read; and a series derived from one."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pydicom
from pydicom.pixels import apply_modality_lut
from pydicom.uid import generate_uid

from lowpet import __version__
from lowpet.formats.siemens.wrappers import is_dicom, quiet_pydicom
from lowpet.image.image import MOST_VOXELS, Image
from lowpet.runtime.errors import InputError

_UNITS = {"BQML": "Bq/mL", "GML": "g/mL", "1CM": "1/cm"}
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def read_series(path: Path) -> Image:
    """The one series in a folder, or the series to which one file belongs. Each slice gets its own rescale."""
    with quiet_pydicom():
        try:
            return _stack(_slices(path))[0]
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (AttributeError, EOFError, OSError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"{path}: a slice is damaged, cut off or compressed ({type(error).__name__}); "
                "export the series again uncompressed, or convert it to NIfTI"
            ) from None


def _slices(path: Path) -> list[pydicom.Dataset]:
    files = sorted(path.rglob("*") if path.is_dir() else path.parent.iterdir())
    series: dict[str, dict[str, Path]] = {}
    pixels: dict[Path, int] = {}
    for file in files:
        if file.is_file() and is_dicom(file):
            tags = pydicom.dcmread(file, stop_before_pixels=True)
            if "Rows" in tags:  # a second copy of a slice replaces the first
                series.setdefault(tags.get("SeriesInstanceUID", ""), {})[tags.get("SOPInstanceUID", file)] = file
                pixels[file] = tags.Rows * tags.Columns * int(tags.get("NumberOfFrames") or 1)
    if path.is_file():
        own = pydicom.dcmread(path, stop_before_pixels=True).get("SeriesInstanceUID", "")
        series = {uid: members for uid, members in series.items() if uid == own}
    if len(series) != 1:
        raise InputError(
            f"holds {len(series)} DICOM image series, not one; give the series' own folder or one of its files"
        )
    files = list(series.popitem()[1].values())
    if (count := sum(pixels[file] for file in files)) > MOST_VOXELS:
        raise InputError(f"has {count:,} voxels; the limit is {MOST_VOXELS:,}")
    return list(map(pydicom.dcmread, files))


def _stack(slices: list[pydicom.Dataset]) -> tuple[Image, list[list[pydicom.Dataset]]]:
    """The volume, and the slices by height and frame."""
    first = slices[0]
    if int(first.get("NumberOfFrames") or 1) > 1 or "ImagePositionPatient" not in first:
        raise InputError("is multi-frame DICOM or has no slice positions; convert it to NIfTI")
    row, column = np.array(first.ImageOrientationPatient, float).reshape(2, 3)
    if not all(
        np.allclose(np.array(part.ImageOrientationPatient, float), [*row, *column], atol=1e-3) for part in slices
    ):
        raise InputError("its slices are not parallel; give a series of one volume")
    normal = np.cross(row, column)
    by_height: dict[float, list[pydicom.Dataset]] = {}
    for part in sorted(
        slices, key=lambda part: (float(part.get("FrameReferenceTime") or 0), int(part.get("InstanceNumber") or 0))
    ):
        by_height.setdefault(round(float(normal @ np.array(part.ImagePositionPatient, float)), 2), []).append(part)
    stacks = [by_height[height] for height in sorted(by_height)]
    corners_mm = np.array([stack[0].ImagePositionPatient for stack in stacks], float)
    step_mm = (corners_mm[-1] - corners_mm[0]) / max(len(stacks) - 1, 1)
    even = np.abs(np.diff(corners_mm, axis=0) - step_mm).max(initial=0) < 0.05 * np.linalg.norm(step_mm)
    if not even or len({len(stack) for stack in stacks}) > 1:
        raise InputError(f"its {len(slices)} slices do not form an evenly spaced volume; some are missing")

    affine = np.eye(4)
    between_rows_mm, between_columns_mm = map(float, first.PixelSpacing)
    affine[:3] = np.stack([row * between_columns_mm, column * between_rows_mm, step_mm, corners_mm[0]], axis=1)
    values = np.array([[apply_modality_lut(part.pixel_array, part) for part in stack] for stack in stacks], np.float32)
    data = values.transpose(3, 2, 0, 1)
    modality = first.get("Modality")
    units = "HU" if modality == "CT" else _UNITS.get(first.get("Units", ""))
    facts = {"Modality": modality if modality in ("PT", "MR", "CT") else "other"} | ({"Units": units} if units else {})
    return Image(
        np.ascontiguousarray(data[..., 0] if data.shape[3] == 1 else data), _LPS_TO_RAS @ affine, facts
    ), stacks


def write_derived_series(volume: Image, source: Path, folder: Path, method: str) -> None:
    """A new series in the source's study, with its headers, and so with its patient's details. `folder` is new."""
    with quiet_pydicom():
        original, stacks = _stack(_slices(source))
        assert original.data.shape == volume.data.shape and original.same_grid(volume)
        series, values = generate_uid(), volume.data.reshape(*volume.shape, -1)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
            (partial := Path(scratch, "series")).mkdir()
            for height, stack in enumerate(stacks):
                for frame, part in enumerate(stack):
                    _derive(part, values[:, :, height, frame].T, series, method)
                    part.save_as(partial / f"{frame * len(stacks) + height + 1:06}.dcm", enforce_file_format=True)
            partial.rename(folder)


def _derive(part: pydicom.Dataset, values: np.ndarray, series: str, method: str) -> None:
    origin = pydicom.Dataset()
    origin.ReferencedSOPClassUID, origin.ReferencedSOPInstanceUID = part.SOPClassUID, part.SOPInstanceUID
    slope = f"{max(float(np.abs(values).max()), 1e-20) / 32_700:.6g}"
    part.set_pixel_data((values / float(slope)).round().astype(np.int16, order="C"), "MONOCHROME2", 16)  # a new UID too
    part.RescaleSlope, part.RescaleIntercept = slope, "0"
    part.SeriesInstanceUID, part.SourceImageSequence = series, [origin]
    part.SeriesNumber = int(part.get("SeriesNumber") or 0) % 1_000_000 + 1000
    part.ImageType = ["DERIVED", "PRIMARY"]  # PET images allow no other second value
    part.SeriesDescription = f"{str(part.get('SeriesDescription', ''))[:24]} {method}, research only".strip()[:64]
    part.DerivationDescription = f"Denoised with {method} by lowpet {__version__}. For research use only."
    for element in list(part):  # these describe the old pixels
        if element.keyword.endswith(("PixelValue", "PixelValueInSeries", "IconImageSequence", "LUTSequence")):
            del part[element.tag]
