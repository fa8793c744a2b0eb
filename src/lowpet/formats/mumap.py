"""Mu-maps from NIfTI, DICOM or Interfile, in 1/cm and patient coordinates."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lowpet.formats.images import checked, read_image
from lowpet.formats.interfile import Header
from lowpet.formats.petsird import is_petsird
from lowpet.formats.siemens import positions
from lowpet.formats.siemens.positions import GANTRY_OFFSET, TABLE_HOME, TABLE_ORIGIN, Positions
from lowpet.image.image import MOST_VOXELS, Image
from lowpet.image.masks import bulk_level
from lowpet.runtime.errors import InputError
from lowpet.scanner.orientation import scanner_to_ras

_DENSEST_PER_CM = 0.5
_PER_CM = {"1/cm": 1.0, "1/mm": 10.0, "1/m": 0.01, "1e-4/cm": 1e-4}


def read_mu_maps(paths: Sequence[Path | str], to_ras: np.ndarray, listmode: Path | str) -> list[Image]:
    """A scan's maps, placed with the gantry offset and the table's position that its DICOM files give."""
    known: Positions = {}
    for path in paths:
        known |= positions.of_series(Path(path))
    if paths and not is_petsird(Path(listmode)):
        known |= positions.of_listmode(Path(listmode))
    return [read_mu_map(Path(path), to_ras, known) for path in paths]


def read_mu_map(path: Path, to_ras: np.ndarray, known: Positions | None = None) -> Image:
    """`to_ras` places an Interfile image, which lies along the scanner's axes.

    The result's facts are `Hardware`, for the scanner's own table and coil maps, and any `GantryOffsetRAS` by which
    the map was moved.
    """
    known = known or {}
    if path.is_file() and (header := Header.read(path)):
        volume = checked(_read_interfile(header), path, constant=True)
        if header.text("$umap origin (pixels) [1]"):
            volume = _on_table(volume, header, to_ras, known)
            return Image(_per_cm(volume.with_facts(Units="1/cm"), path), to_ras @ volume.affine, {"Hardware": True})
        return Image(_per_cm(volume, path), to_ras @ volume.affine)
    volume = read_image(path, constant=True)
    volume = Image(_per_cm(volume, path), volume.affine)
    if GANTRY_OFFSET not in known:
        return volume
    shift = np.eye(4)
    shift[:3, 3] = to_ras[:3, :3] @ (known[GANTRY_OFFSET] * [1, -1, -1])
    return volume.moved(shift).with_facts(GantryOffsetRAS=shift[:3, 3].tolist())


def _on_table(volume: Image, header: Header, to_ras: np.ndarray, known: Positions) -> Image:
    """A hardware map in scanner coordinates, as NiftyPET places it.

    Voxel i lies at (i - $umap origin) * voxel size + $origin offset from a point on the table. That point is at
    GantryTableHomeOffset - TablePositionOrigin in the patient's LPS coordinates.
    """
    if not np.allclose(to_ras[:3, :3], scanner_to_ras("HFS")[:3, :3]):
        raise header.error(
            "$umap origin", "can be placed only for a patient who lies HFS; resample this map to patient coordinates"
        )
    given = {name: mm for name in (TABLE_HOME, TABLE_ORIGIN) if (mm := header.triple(name)) is not None}
    known = known | {name: np.array(mm) for name, mm in given.items()}
    for name, source in {TABLE_ORIGIN: "listmode", TABLE_HOME: "patient's mu-map"}.items():
        if name not in known:
            raise header.error(
                "$umap origin",
                f"places this map on the table, whose {name} is not known; give the {source} as the scanner's DICOM, "
                f"or add the line '{name} := {{x, y, z}}', in mm, to this header",
            )
    point_mm = np.linalg.solve(to_ras, [*((known[TABLE_HOME] - known[TABLE_ORIGIN]) * [-1, -1, 1]), 1])[:3]
    origin, offset_mm = (
        np.array([header.number(f"{key} [{n}]") or 0.0 for n in (1, 2, 3)])
        for key in ("$umap origin (pixels)", "$origin offset (mm)")
    )
    affine = volume.affine.copy()
    affine[:3, 3] = point_mm + offset_mm - affine[:3, :3] @ origin
    return Image(volume.data, affine)


def _per_cm(volume: Image, path: Path) -> np.ndarray:
    if not volume.data.any():
        raise InputError(f"{path}: every voxel is 0; give a mu-map that shows the object")
    units = volume.facts.get("Units")
    if units in (None, "counts", "arbitrary"):  # a map that is stored as a PET series has to name some unit
        units = _evident_units(volume, path)
    if units == "HU":
        return _mu_from_hounsfield(volume.data if volume.missing is None else volume.data - 1000 * volume.missing)
    if units not in _PER_CM:
        raise InputError(f"{path}: is in {units}, so it is not a mu-map or a CT")
    per_cm = np.maximum(volume.data * np.float32(_PER_CM[units]), 0)
    if (typical := bulk_level(per_cm)) > _DENSEST_PER_CM:
        raise InputError(f"{path}: is said to be in {units}, which makes it {typical:.3g} 1/cm; water is 0.096")
    return per_cm


def _mu_from_hounsfield(hounsfield: np.ndarray) -> np.ndarray:
    """The bilinear rule of Carney et al. (2006) for 120 kVp, in 1/cm."""
    above_air = np.maximum(hounsfield + 1000, 0)
    return np.where(above_air < 1047, 9.6e-5 * above_air, 5.10e-5 * above_air + 4.71e-2).astype(np.float32)


def _evident_units(volume: Image, path: Path) -> str:
    """The units, where the values leave no doubt."""
    values, typical = volume.data, bulk_level(volume.data)
    if np.mean(values < -800) > 0.01 and np.mean(np.abs(values) < 200) > 0.001:
        return "HU"
    # From a light table to metal. Tissue and bone in 1/mm fall just below.
    if 0.018 <= typical <= _DENSEST_PER_CM and values.min() > -0.05:
        return "1/cm"
    # The scanner's MR-based maps are segmented, so that much of the tissue has exactly one value. A CT has noise.
    commonest = np.bincount(values[(values >= 800) & (values <= 1005)].round().astype(int), minlength=1).max()
    if 800 <= typical <= 1100 and values.min() >= 0 and commonest > 0.2 * np.count_nonzero(values):
        return "1e-4/cm"
    guess = next((f"It looks like {unit}. " for unit, factor in _PER_CM.items() if 0.07 < typical * factor < 0.14), "")
    raise InputError(
        f"{path}: its typical value is {typical:.3g}, but a mu-map must be in 1/cm (water is 0.096) or Hounsfield "
        f'units. {guess}Convert it, or save it as NIfTI with a .json file of the same stem that gives "Units" '
        f"as one of {', '.join(_PER_CM)} or HU"
    )


def _read_interfile(header: Header) -> Image:
    """Centred as STIR centres it: the middle of z, and voxel n // 2 of x and y unless the header says otherwise."""
    axes = (1, 2, 3)
    sizes = [int(header.required(f"matrix size [{n}]")) for n in axes]
    voxel_mm = [header.required(f"scaling factor (mm/pixel) [{n}]", f"scale factor (mm/pixel) [{n}]") for n in axes]
    labels = [
        (header.text(f"matrix axis label [{n}]") or default).lower() for n, default in zip(axes, "xyz", strict=True)
    ]
    if sorted(labels) != ["x", "y", "z"]:
        raise header.error("matrix axis label", f"gives {', '.join(labels)}; an image needs x, y and z")
    number_format = (header.text("number format") or "float").lower()
    kind = "f" if "float" in number_format else "u" if "unsigned" in number_format else "i"
    width = int(header.positive("number of bytes per pixel") or 4)
    if width not in ((4, 8) if kind == "f" else (1, 2, 4)):
        raise header.error("number of bytes per pixel", f"is {width}, which does not fit {number_format!r}")
    order = ">" if (header.text("imagedata byte order") or "").lower().startswith("big") else "<"
    data, count = header.data_file(), int(np.prod(sizes, dtype=float))
    offset = int(header.positive("data offset in bytes", "data offset in bytes [1]") or 0)
    if not 0 < count <= MOST_VOXELS or data.stat().st_size - offset != count * width:
        raise InputError(f"{data}: has {data.stat().st_size:,} bytes, which does not fit its header's {sizes} voxels")
    values = np.fromfile(data, f"{order}{kind}{width}", count, offset=offset).reshape(sizes[::-1]).T
    affine = np.zeros((4, 4))
    affine[3, 3] = 1
    for n, label, size, step_mm in zip(axes, labels, sizes, voxel_mm, strict=True):
        first_mm = -(size - 1) / 2 * step_mm if label == "z" else header.number(f"first pixel offset (mm) [{n}]")
        affine["xyz".index(label), [n - 1, 3]] = step_mm, -(size // 2) * step_mm if first_mm is None else first_mm
    factor = header.positive("image scaling factor [1]") or 1.0
    return Image(np.ascontiguousarray(values * factor, np.float32), affine)
