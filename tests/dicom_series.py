"""Small DICOM PET series for the tests, written with pydicom alone."""

from copy import deepcopy

import numpy as np
from pydicom import Dataset, dcmread, uid

SECRET = "Zyxwvut"
F18_S, DOSE_BQ, WEIGHT_KG = 6586.2, 3.5e8, 80
SUV = np.ones((9, 8, 6))  # columns, rows and slices
SUV[2:4, 2:5, 1:3], SUV[5:7, 3:6, 3:5], SUV[0] = 4, 0.2, 0
INJECTION = {
    "Radiopharmaceutical": "FDG",
    "RadiopharmaceuticalStartTime": "100000",
    "RadiopharmaceuticalStartDateTime": "20240305100000",
    "RadionuclideTotalDose": DOSE_BQ,
    "RadionuclideHalfLife": F18_S,
    "RadionuclideCodeSequence": [],
}


def item(**values):
    (dataset := Dataset()).update({key: value for key, value in values.items() if value is not ...})
    return dataset


def code(value, scheme, meaning):
    return [item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def bq_per_ml(after_s=3600, half_life_s=F18_S):
    """What gives SUV this long after the injection."""
    return SUV * DOSE_BQ * 0.5 ** (after_s / half_life_s) / (1000 * WEIGHT_KG)


def mean_left(start_s, length_s, half_life_s=F18_S):
    """The mean share of the activity at time zero that a frame sees, by numerical integration."""
    return np.mean(0.5 ** ((start_s + length_s * (np.arange(1000) + 0.5) / 1000) / half_life_s))


def pet_slices(values=None, each=lambda height, frame: {}, private=(), **changes):
    """A valid series, begun at 11:00. `each` changes single slices, and ... leaves an attribute out."""
    values = bq_per_ml() if values is None else values
    values = values.reshape(*values.shape[:3], -1)
    heights, frames = values.shape[2:]
    shared = {key: uid.generate_uid() for key in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")}
    shared |= dict.fromkeys(("StudyDate", "SeriesDate", "AcquisitionDate"), "20240305")
    shared |= dict.fromkeys(("StudyTime", "SeriesTime", "AcquisitionTime"), "110000")
    shared |= dict.fromkeys(("PatientID", "StudyID", "AccessionNumber", "SeriesDescription"), SECRET)
    shared |= dict.fromkeys(("ReferringPhysicianName", "PositionReferenceIndicator", "Laterality"))
    shared |= {
        "SOPClassUID": uid.PositronEmissionTomographyImageStorage,
        "SpecificCharacterSet": "ISO_IR 100",
        "ImageType": ["ORIGINAL", "PRIMARY"],
        "Modality": "PT",
        "Manufacturer": "SIEMENS",
        "PatientName": f"{SECRET}^Zoë",
        "PatientBirthDate": "19610203",
        "PatientSex": "F",
        "PatientSize": 1.6,
        "PatientWeight": WEIGHT_KG,
        "SeriesNumber": 3,
        "SeriesType": ["DYNAMIC" if frames > 1 else "STATIC", "IMAGE"],
        "NumberOfSlices": heights,
        "NumberOfTimeSlices": frames if frames > 1 else ...,
        "Units": "BQML",
        "CountsSource": "EMISSION",
        "CollimatorType": "NONE",
        "CorrectedImage": ["NORM", "DTIM", "ATTN", "SCAT", "RAN", "DECY"],
        "DecayCorrection": "START",
        "DecayFactor": 1.0159,
        "ActualFrameDuration": 300_000,
        "FrameReferenceTime": 149_605,
        "PatientOrientationCodeSequence": [],
        "PatientGantryRelationshipCodeSequence": [],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [5, 4],
        "SliceThickness": 3,
        "RescaleIntercept": 0,
    }
    injection = item(**{key: changes.pop(key, value) for key, value in INJECTION.items()})
    slices = []
    for frame, height in np.ndindex(frames, heights):
        plane, number = values[:, :, height, frame].T, frame * heights + height + 1
        slope = float(f"{np.abs(plane).max() / 30_000:.6g}")
        own = {"RescaleSlope": slope, "ImagePositionPatient": [-20, 10, 3 * height - 50]}
        own |= {"InstanceNumber": number, "ImageIndex": number}
        own |= {"RadiopharmaceuticalInformationSequence": [deepcopy(injection)]}
        part = item(**shared | own | changes | each(height, frame))
        part.set_pixel_data(np.rint(plane / slope).astype(np.int16, order="C"), "MONOCHROME2", 16)
        for element in private:
            part.add_new(*element)
        slices.append(part)
    return slices


def saved(folder, slices, syntax=None):
    """Under names that say nothing of their order."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, part in zip(np.random.default_rng(3).permutation(len(slices)), slices, strict=True):
        part.file_meta.TransferSyntaxUID = syntax or part.file_meta.TransferSyntaxUID
        part.save_as(folder / f"IM{name}", enforce_file_format=True)
    return folder


def headers(folder):
    return [dcmread(file) for file in sorted(folder.iterdir())]


def mapping(slope, units="Bq/ml"):
    entry = item(RealWorldValueSlope=slope, RealWorldValueIntercept=0.0, LUTLabel="x", LUTExplanation="x")
    entry.MeasurementUnitsCodeSequence = code(units, "UCUM", units)
    return entry


def enhanced_pet(values, frames_s=((0, 300),)):
    """One Enhanced PET file, with its frames shuffled and its units in a Real World Value Mapping alone."""
    values = values.reshape(*values.shape[:3], -1)
    order = np.random.default_rng(5).permutation(list(np.ndindex(values.shape[2:]))).tolist()
    injection = INJECTION | {"RadionuclideTotalDose": DOSE_BQ / 1e6, "RadiopharmaceuticalStartTime": ...}
    dataset = item(
        SOPClassUID=uid.EnhancedPETImageStorage,
        StudyInstanceUID=uid.generate_uid(),
        SeriesInstanceUID=uid.generate_uid(),
        ImageType=["ORIGINAL", "PRIMARY", "DYNAMIC", "NONE"],
        Modality="PT",
        PatientWeight=WEIGHT_KG,
        AttenuationCorrected="YES",
        DecayCorrected="YES",
        DecayCorrectionDateTime="20240305110000",
        RadiopharmaceuticalInformationSequence=[item(**injection)],
    )
    dataset.SharedFunctionalGroupsSequence = [
        item(
            PixelMeasuresSequence=[item(PixelSpacing=[5, 4], SliceThickness=3)],
            PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
            PETFrameTypeSequence=[item(FrameType=dataset.ImageType)],
        )
    ]
    stored, dataset.PerFrameFunctionalGroupsSequence = [], []
    for height, frame in order:
        plane, (start_s, length_s) = values[:, :, height, frame].T, frames_s[frame]
        slope = float(f"{plane.max() / 60_000:.6g}")
        stored.append(np.rint(plane / slope))
        began = f"2024030511{start_s // 60:02}{start_s % 60:02}"
        groups = item(
            FrameContentSequence=[item(FrameAcquisitionDateTime=began, FrameAcquisitionDuration=1000.0 * length_s)],
            PlanePositionSequence=[item(ImagePositionPatient=[-20, 10, 3 * height - 50])],
            PixelValueTransformationSequence=[item(RescaleSlope=slope, RescaleIntercept=0, RescaleType="US")],
            RealWorldValueMappingSequence=[mapping(slope / 3000, "g/ml{SUVlbm}"), mapping(slope)],
        )
        dataset.PerFrameFunctionalGroupsSequence.append(groups)
    dataset.set_pixel_data(np.array(stored, np.uint16), "MONOCHROME2", 16)
    return dataset
