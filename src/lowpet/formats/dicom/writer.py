"""A reconstruction as a new DICOM PET series, from which a viewer can compute SUV."""

import math
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.uid import PositronEmissionTomographyImageStorage, generate_uid

from lowpet import __version__
from lowpet.corrections.nuclides import NUCLIDES
from lowpet.corrections.tracer import Tracer
from lowpet.corrections.units import activity_factor, quantified, reference_time_s, tracer_of
from lowpet.formats.dicom import times
from lowpet.formats.dicom.attributes import Attributes
from lowpet.formats.dicom.files import series_headers
from lowpet.formats.dicom.output import check_new, decimal, item, new_folder, quantised, slices_of
from lowpet.formats.dicom.scaling import weight_kg
from lowpet.formats.dicom.stack import LPS_TO_RAS
from lowpet.formats.pet_fields import DICOM_UNITS
from lowpet.formats.siemens.wrappers import quiet_pydicom
from lowpet.image.image import Image
from lowpet.runtime.errors import InputError, about
from lowpet.runtime.warnings import warn

_NOMINAL_START = datetime(2000, 1, 1, 12)  # DICOM PET needs a date, and ours are not kept
_MOST_IMAGES = 65_535  # Image Index has 16 bits
# What is taken from another series. The first must be present even if they are empty.
_ALWAYS = ["PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyID", "AccessionNumber"]
_ALWAYS += ["ReferringPhysicianName", "PositionReferenceIndicator"]
_IF_STATED = ["IssuerOfPatientID", "PatientAge", "StudyInstanceUID", "StudyDate", "StudyTime"]
_IF_STATED += ["StudyDescription", "FrameOfReferenceUID"]
_CORRECTIONS = {
    "normalisation": "NORM",
    "calibration": "DCAL",
    "randoms": "RAN",
    "attenuation": "ATTN",
    "scatter": "SCAT",
    "dead time": "DTIM",
}


def write_series(image: Image, folder: Path, like: Path | None = None) -> None:
    """A 3D or 4D image as single slices of the class PET Image, in the new `folder`.

    The patient, the study and the frame of reference are those of the series `like`. Without it the patient has no
    name, and the date is nominal. The series' time is the one to which the values are decay-corrected.
    """
    count = math.prod(image.data.shape[3:])
    if count * image.shape[2] > _MOST_IMAGES:
        raise InputError(
            f"{folder}: {count} frames of {image.shape[2]} slices are more than the {_MOST_IMAGES:,} images of a "
            "DICOM PET series; ask for fewer frames"
        )
    with quiet_pydicom():
        known = _known(like)
        image, tracer = _for_viewers(_corrected_to_start(image.reoriented(LPS_TO_RAS)), weight_kg(known))
        zero = _start(known)
        header = _patient(known, zero) | _series(image, tracer, zero)
        with about(folder):
            places, frames = _places(image), _frames(image.facts, count, tracer, zero)
        with new_folder(folder) as partial:
            for index, values in enumerate(slices_of(image.data)):
                frame, height = divmod(index, len(places))
                stored, slope = quantised(values)
                dataset = item(**header, **places[height], **frames[frame], RescaleSlope=slope, RescaleIntercept="0")
                dataset.InstanceNumber = dataset.ImageIndex = index + 1
                dataset.set_pixel_data(stored, "MONOCHROME2", 16)
                dataset.save_as(partial / f"{index + 1:06}.dcm", enforce_file_format=True)


def check_destination(folder: Path, like: Path | None = None) -> None:
    """Refuse a `folder` or `like` that `write_series` would refuse, before the image has been made."""
    check_new(folder)
    with quiet_pydicom():
        _known(like)


def _known(like: Path | None) -> Attributes:
    if like is None:
        return Attributes(())
    with about(like):
        if not like.exists():
            raise InputError("no such file or folder")
        return Attributes((next(iter(series_headers(like).values())),))


def _start(known: Attributes) -> datetime:
    for stamp in (times.series_stamp(known), times.stamp(known, None, "StudyDate", "StudyTime")):
        if stamp.day is not None and stamp.day > 365_000 and stamp.clock_s is not None:  # anonymisers write year 1
            return datetime.fromordinal(stamp.day) + timedelta(seconds=int(stamp.clock_s))
    return _NOMINAL_START


def _corrected_to_start(image: Image) -> Image:
    """Viewers distrust a series' time that is later than its first acquisition, so a correction to one is moved."""
    facts, half_life_s = image.facts, tracer_of(image.facts).half_life_s
    start_s, reference_s = float(np.min(facts.get("FrameTimesStart", np.inf))), reference_time_s(facts)
    if not (half_life_s and activity_factor(facts) and facts.get("ImageDecayCorrected")):
        return image
    if reference_s is None or reference_s <= start_s:
        return image
    gain = 2 ** ((reference_s - start_s) / half_life_s)
    moved = {"SUVFactor": facts["SUVFactor"] / gain} if "SUVFactor" in facts else {}
    return image.with_data(image.data * np.float32(gain)).with_facts(ImageDecayCorrectionTime=start_s, **moved)


def _for_viewers(image: Image, other_weight_kg: float | None) -> tuple[Image, Tracer]:
    """The image in units that DICOM has, and as much of the injection as gives a viewer the right SUV."""
    tracer, facts = tracer_of(image.facts), image.facts
    tracer = replace(tracer, weight_kg=tracer.weight_kg or other_weight_kg)
    try:
        tracer.check()
    except InputError as error:
        warn(f"the DICOM series gets no dose, and so no SUV, since {error}")
        tracer = Tracer(tracer.radionuclide)
        facts = {key: value for key, value in facts.items() if key != "SUVFactor" or not activity_factor(facts)}
    image = replace(image, facts=facts)
    # Where a viewer could not arrive at the factor by itself, it is given the SUV.
    viewers_can = activity_factor(facts) and tracer.dose_at_start_bq and tracer.weight_kg
    if ("SUVFactor" in facts and not viewers_can) or str(facts.get("Units")).upper() == "SUV":
        image = quantified(image, suv=True)
    elif activity_factor(facts) not in (None, 1):
        image = quantified(image, suv=False)
    return image, tracer if tracer.dose_at_start_bq else replace(tracer, injected_bq=None, injected_at_s=None)


def _patient(known: Attributes, zero: datetime) -> dict[str, Any]:
    new = {"StudyInstanceUID": generate_uid(), "FrameOfReferenceUID": generate_uid()} | _dated("Study", zero)
    stated = {key: known.text(key) for key in (*_ALWAYS, *_IF_STATED) if key in _ALWAYS or known.text(key)}
    if size_m := known.positive("PatientSize"):
        stated["PatientSize"] = decimal(size_m)
    return {"SpecificCharacterSet": "ISO_IR 192"} | new | stated


def _dated(prefix: str, moment: datetime) -> dict[str, str]:
    return {f"{prefix}Date": f"{moment:%Y%m%d}", f"{prefix}Time": f"{moment:%H%M%S.%f}"}


def _series(image: Image, tracer: Tracer, zero: datetime) -> dict[str, Any]:
    facts, dynamic = image.facts, image.data.ndim == 4
    code = next(
        (code for code, name in DICOM_UNITS.items() if name.lower() == str(facts.get("Units")).lower()), "PROPCNTS"
    )
    if "Uncorrected" in facts:
        corrections = [code for name, code in _CORRECTIONS.items() if name not in facts["Uncorrected"]]
    else:
        corrections = ["ATTN"] * (code in ("BQML", "GML") and facts.get("AttenuationCorrection") != "none")
    decay_corrected, method = bool(facts.get("ImageDecayCorrected")), str(facts.get("ReconMethodName", ""))
    denoiser = facts.get("Denoising", {}).get("method")
    steps = " ".join(dict.fromkeys(filter(None, ("lowpet", method, denoiser))))
    header = _dated("Series", zero) | {
        "SOPClassUID": PositronEmissionTomographyImageStorage,
        "ImageType": ["DERIVED" if denoiser else "ORIGINAL", "PRIMARY"],
        "Modality": "PT",
        "Manufacturer": "lowpet",
        "SoftwareVersions": __version__,
        "SeriesInstanceUID": generate_uid(),
        "SeriesNumber": 1000,
        "SeriesDescription": f"{steps[:48]}, research only",
        "SeriesType": ["DYNAMIC" if dynamic else "STATIC", "IMAGE"],
        "Units": code,
        "CountsSource": "EMISSION",
        "CorrectedImage": corrections + ["DECY"] * decay_corrected,
        "DecayCorrection": "START" if decay_corrected else "NONE",
        "NumberOfSlices": image.shape[2],
        "CollimatorType": "NONE",
        "Laterality": None,
        "PatientOrientationCodeSequence": [],
        "PatientGantryRelationshipCodeSequence": [],
        "RadiopharmaceuticalInformationSequence": [_injection(facts, tracer, zero)],
    }
    optional = {
        "NumberOfTimeSlices": dynamic and image.data.shape[3],
        "SUVType": code in ("GML", "CM2ML") and facts.get("SUVType", "BW"),
        "PatientWeight": tracer.weight_kg and f"{tracer.weight_kg:.6g}",
        "ManufacturerModelName": str(facts.get("ManufacturersModelName", ""))[:64],
        "ReconstructionMethod": method[:64],
    }
    return header | {key: value for key, value in optional.items() if value}


def _injection(facts: dict[str, Any], tracer: Tracer, zero: datetime) -> Dataset:
    injection = item(RadionuclideCodeSequence=[])
    if known := NUCLIDES.get(tracer.radionuclide or ""):
        code = item(CodeValue=known.sct, CodingSchemeDesignator="SCT", CodeMeaning=known.meaning)
        injection.RadionuclideCodeSequence, injection.RadionuclidePositronFraction = [code], decimal(known.branching)
    if "TracerName" in facts:
        injection.Radiopharmaceutical = str(facts["TracerName"])[:64]
    if tracer.half_life_s:
        injection.RadionuclideHalfLife = decimal(tracer.half_life_s)
    if tracer.injected_bq and tracer.injected_at_s is not None:
        moment = zero + timedelta(seconds=tracer.injected_at_s)
        injection.RadionuclideTotalDose = f"{tracer.injected_bq:.0f}"
        injection.RadiopharmaceuticalStartTime = f"{moment:%H%M%S.%f}"
        injection.RadiopharmaceuticalStartDateTime = f"{moment:%Y%m%d%H%M%S.%f}"
    return injection


def _places(image: Image) -> list[dict[str, Any]]:
    """The attributes of each height."""
    affine, (across_mm, down_mm, between_mm) = LPS_TO_RAS @ image.affine, image.voxel_mm
    row, column, normal = axes = (affine[:3, :3] / image.voxel_mm).T
    if not np.allclose(axes @ axes.T, np.eye(3), atol=1e-4):
        raise InputError("the image's axes are not at right angles, as DICOM needs; resample it")
    plane = {
        "ImageOrientationPatient": list(map(decimal, (*row, *column))),
        "PixelSpacing": [decimal(down_mm), decimal(across_mm)],
        "SliceThickness": decimal(between_mm),
    }
    corners_mm = affine[:3, 3] + np.arange(image.shape[2])[:, None] * affine[:3, 2]
    return [
        plane | {"ImagePositionPatient": list(map(decimal, corner_mm)), "SliceLocation": decimal(corner_mm @ normal)}
        for corner_mm in corners_mm
    ]


def _frames(facts: dict[str, Any], count: int, tracer: Tracer, zero: datetime) -> list[dict[str, Any]]:
    """The attributes of each frame. `zero` is the moment of the facts' reference time."""
    starts_s, lengths_s = (np.ravel(facts.get(key, [])) for key in ("FrameTimesStart", "FrameDuration"))
    if count == 1 and not (len(starts_s) and len(lengths_s)):  # such as a simulated scan
        untimed = _dated("Acquisition", zero) | {"ActualFrameDuration": None, "FrameReferenceTime": "0"}
        return [untimed | ({"DecayFactor": "1"} if facts.get("ImageDecayCorrected") else {})]
    if not len(starts_s) == len(lengths_s) == count:
        raise InputError(
            f"the image has {count} frames, {len(starts_s)} FrameTimesStart and {len(lengths_s)} FrameDuration; "
            "a DICOM series needs the times of each"
        )
    frames = []
    for start_s, length_s in zip(starts_s - (reference_time_s(facts) or 0.0), lengths_s, strict=True):
        mean_s = start_s + times.mean_activity_time_s(length_s, tracer.half_life_s)
        frame = {"ActualFrameDuration": round(1000 * length_s), "FrameReferenceTime": decimal(1000 * mean_s)}
        if facts.get("ImageDecayCorrected"):
            frame["DecayFactor"] = decimal(2 ** (mean_s / tracer.half_life_s) if tracer.half_life_s else 1.0)
        frames.append(frame | _dated("Acquisition", zero + timedelta(seconds=float(start_s))))
    return frames
