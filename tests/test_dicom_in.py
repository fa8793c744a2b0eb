"""DICOM series as scanners and archives store them."""

import json
import shutil

import imagecodecs
import numpy as np
import pydicom
import pytest
from dicom_series import SECRET, SUV, bq_per_ml, enhanced_pet, item, mean_left, pet_slices, saved
from pydicom import uid
from pydicom.encaps import encapsulate
from test_readers import write_series

from lowpet import InputError
from lowpet.formats.dicom import read_series, write_derived_series
from lowpet.formats.images import read_image

FRAMES_S = (0, 10), (10, 30), (40, 600)
DYNAMIC = bq_per_ml()[..., None] * [1, 2, 3]
AFFINE = [[-4, 0, 0, 20], [0, -5, 0, -10], [0, 0, 3, -50], [0, 0, 0, 1]]


def close(image, values):
    np.testing.assert_allclose(image.data, values, atol=1e-4 * values.max())
    np.testing.assert_allclose(image.affine, AFFINE)


def test_a_series_gets_its_geometry_and_each_slices_rescale(tmp_path):
    values = np.random.default_rng(1).integers(0, 500, (5, 6, 4)) * 4.0
    volume = read_image(write_series(tmp_path / "whole", values, [1, 2, 0.5, 4]))
    i, j, k = np.indices(values.shape)
    np.testing.assert_allclose(
        volume.world_mm(np.stack([i, j, 3 - k], -1)), np.stack([-10 - 2 * k, 20 - 3 * i, 30 - 4 * j], -1)
    )
    np.testing.assert_array_equal(volume.data[..., ::-1], values)
    with pytest.raises(InputError, match="some are missing"):
        read_image(write_series(tmp_path / "gap", values, [1] * 4, skip=1))
    with pytest.raises(InputError, match="holds 2 DICOM image series"):
        read_image(tmp_path)


ENCODERS = {
    uid.JPEGLosslessSV1: lambda plane: imagecodecs.jpeg8_encode(plane, lossless=True, predictor=1, bitspersample=16),
    uid.JPEGLossless: lambda plane: imagecodecs.jpeg8_encode(plane, lossless=True, predictor=6, bitspersample=16),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
}
PLAIN = uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian
BY_PYDICOM = uid.RLELossless, uid.JPEG2000Lossless


@pytest.mark.parametrize("syntax", [*ENCODERS, *PLAIN, *BY_PYDICOM], ids=lambda syntax: syntax.keyword)
def test_each_transfer_syntax_gives_the_same_image_and_a_derived_series(tmp_path, syntax):
    values = np.tile(bq_per_ml(), (4, 4, 1)) + np.random.default_rng(0).normal(0, 900, (36, 32, 6))
    plain = read_series(saved(tmp_path / "plain", slices := pet_slices(values)))
    for part in slices:
        if syntax in ENCODERS:
            part.PixelData = encapsulate([bytes(ENCODERS[syntax](part.pixel_array.view(np.uint16)))])
            part["PixelData"].VR = "OB"
        elif syntax in BY_PYDICOM:
            part.compress(syntax)
        elif syntax == uid.ExplicitVRBigEndian:
            part.PixelData = part.pixel_array.astype(">i2").tobytes()
    image = read_series(saved(tmp_path / "coded", slices, syntax))
    close(image, values)
    assert np.array_equal(image.data, plain.data) and image.facts == plain.facts
    write_derived_series(image, tmp_path / "coded", tmp_path / "derived", "none")
    close(derived := read_series(tmp_path / "derived"), values)
    assert derived.facts == plain.facts


def test_an_encoding_without_a_decoder_is_named(tmp_path):
    for part in (slices := pet_slices()):
        part.PixelData = encapsulate([part.PixelData])
    with pytest.raises(InputError, match=r"stored as MPEG2 .* export it uncompressed"):
        read_series(saved(tmp_path, slices, uid.MPEG2MPML))


def test_enhanced_pet_gives_its_frames_in_order_with_their_times(tmp_path):
    image = read_series(saved(tmp_path, [enhanced_pet(DYNAMIC, FRAMES_S)]))
    close(image, DYNAMIC)
    assert (image.facts["FrameTimesStart"], image.facts["FrameDuration"]) == ([0, 10, 40], [10, 30, 600])
    assert image.facts["Units"] == "Bq/mL"
    np.testing.assert_allclose(image.data[..., 0] * image.facts["SUVFactor"], SUV, atol=1e-3)


@pytest.mark.parametrize(("modality", "units"), [("MR", {}), ("CT", {"Units": "HU"})])
def test_enhanced_mr_and_ct_with_a_shared_rescale(tmp_path, modality, units):
    dataset = item(SOPClassUID=uid.EnhancedMRImageStorage, Modality=modality)
    stored = np.random.default_rng(0).integers(0, 4000, (6, 8, 9), np.uint16)
    dataset.set_pixel_data(stored[::-1].copy(), "MONOCHROME2", 12)
    dataset.SharedFunctionalGroupsSequence = [
        item(
            PixelMeasuresSequence=[item(PixelSpacing=[5, 4])],
            PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
            PixelValueTransformationSequence=[item(RescaleSlope=2, RescaleIntercept=-1024)],
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=[item(ImagePositionPatient=[-20, 10, -35 - 3 * k])]) for k in range(6)
    ]
    close(image := read_series(saved(tmp_path, [dataset])), stored.T * 2.0 - 1024)
    assert image.facts == {"Modality": modality} | units


def timed(clock=lambda start_s: f"1100{start_s:02}", mark=lambda start_s, length_s: start_s + length_s / 2, **changes):
    """The three frames, with instance numbers that run backwards in time."""

    def each(height, frame):
        start_s, length_s = FRAMES_S[frame]
        return {
            "InstanceNumber": 100 - 6 * frame - height,
            "ImageIndex": ...,
            "AcquisitionTime": clock(start_s),
            "ActualFrameDuration": 1000 * length_s,
            "FrameReferenceTime": mark and 1000 * mark(start_s, length_s),
        }

    return pet_slices(DYNAMIC, each, **changes)


@pytest.mark.filterwarnings("ignore:Invalid value for VR TM")
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"mark": None},
        {"clock": lambda start_s: "110000"},
        {"clock": lambda start_s: ..., "mark": lambda start_s, length_s: start_s},
        {"clock": {0: "235955", 10: "000005", 40: "000035"}.get, "mark": None, "SeriesTime": "235955"},
        {"clock": lambda start_s: f"11:00:{start_s:02}", "AcquisitionDate": ...},
    ],
    ids=["both times", "no reference time", "one clock time", "no clock time", "midnight", "colons and no date"],
)
def test_a_dynamic_series_keeps_its_order_and_times(tmp_path, changes):
    close(image := read_series(saved(tmp_path, timed(**changes))), DYNAMIC)
    assert image.facts["FrameTimesStart"] == pytest.approx([0, 10, 40], abs=2)  # a middle is not a mean activity
    assert image.facts["FrameDuration"] == [10, 30, 600]
    assert image.facts["ImageDecayCorrected"] and image.facts["ImageDecayCorrectionTime"] == pytest.approx(0, abs=0.1)


def test_gates_are_ordered_and_get_no_frame_times(tmp_path):
    slices = pet_slices(DYNAMIC, lambda height, frame: {"TriggerTime": 200 * frame, "ImageIndex": 9 - frame})
    close(image := read_series(saved(tmp_path, slices)), DYNAMIC)
    assert "FrameTimesStart" not in image.facts and "SUVFactor" in image.facts


def test_frames_that_are_not_decay_corrected_stay_so(tmp_path):
    values = bq_per_ml()[..., None] * [mean_left(*frame) for frame in FRAMES_S]
    slices = timed(DecayCorrection="NONE")
    for part, other in zip(slices, pet_slices(values), strict=True):
        part.PixelData, part.RescaleSlope = other.PixelData, other.RescaleSlope
    close(image := read_series(saved(tmp_path, slices)), values)
    assert image.facts["ImageDecayCorrected"] is False and "SUVFactor" not in image.facts


def test_repeated_instance_uids_lose_nothing_and_copies_add_nothing(tmp_path):
    for part in (slices := timed()):
        part.SOPInstanceUID = part.file_meta.MediaStorageSOPInstanceUID = "1.2.3"
    shutil.copytree(saved(tmp_path / "series", slices), tmp_path / "copy")
    shutil.copy(tmp_path / "copy/IM0", tmp_path / "copy/IM0 (2)")
    close(read_series(tmp_path), DYNAMIC)
    slices[4].RescaleSlope = 77
    slices[4].save_as(tmp_path / "copy/other", enforce_file_format=True)
    with pytest.raises(InputError, match="differ, and have the same position, time and number"):
        read_series(tmp_path)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless])
def test_an_end_slice_that_is_cut_anywhere_is_refused(tmp_path, syntax):
    slices = pet_slices(bq_per_ml()[..., :3], NumberOfSlices=...)
    for part in slices if syntax.is_compressed else []:
        part.compress(syntax)
    saved(tmp_path, slices[:2])
    slices[2].save_as(end := tmp_path / "IM2", enforce_file_format=True)
    whole = end.read_bytes()
    for content in (bytes(len(whole)), *(whole[:size] for size in (131, 132, 153, *range(0, len(whole) - 8, 13)))):
        end.write_bytes(content)
        with pytest.raises(InputError, match="IM2 is damaged or cut off"):
            read_series(tmp_path)


def test_other_files_in_the_folder_do_no_harm(tmp_path):
    saved(tmp_path, slices := pet_slices())
    report = item(SOPClassUID=uid.BasicTextSRStorage, SOPInstanceUID="1.2", SeriesInstanceUID="1.3")
    report.save_as(tmp_path / "IM77", enforce_file_format=True, implicit_vr=True)
    for name in ("README.txt", "._IM0", ".DS_Store", "VERSION"):
        (tmp_path / name).write_text("x")
    close(read_series(tmp_path), bq_per_ml())
    slices[0].SeriesInstanceUID = "1.4"
    slices[0].save_as(tmp_path / "IM78", enforce_file_format=True)
    close(read_series(tmp_path / "IM0"), bq_per_ml())


def test_a_part_of_a_series_is_read_with_a_warning(tmp_path):
    image = read_series(saved(tmp_path, pet_slices()[:5]))
    assert image.shape[2] == 5 and "NumberOfSlices is 6, and 5 are there" in image.facts["Warnings"][0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Units": "GML"}, "2 different units"),
        ({"PixelSpacing": [5, 5]}, "differ in the size"),
        ({"ImageOrientationPatient": [0, 1, 0, 1, 0, 0]}, "not parallel"),
        ({"ImagePositionPatient": ...}, "has no ImagePositionPatient"),
    ],
)
def test_a_slice_that_does_not_fit_is_refused(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read_series(saved(tmp_path, pet_slices(each=lambda height, frame: change if height == 5 else {})))


def test_the_facts_describe_the_acquisition_and_not_the_patient(tmp_path):
    slices = pet_slices(
        ManufacturerModelName="Biograph64",
        ReconstructionMethod="PSF+TOF 3i21s",
        ConvolutionKernel="XYZ Gauss5.00",
        AttenuationCorrectionMethod="CT of 2024-03-05",
        Radiopharmaceutical=f"FDG for {SECRET.upper()}",
        ScatterFractionFactor=0.31,
    )
    facts = read_series(saved(tmp_path, slices)).facts
    assert facts == {
        "Modality": "PT",
        "Units": "Bq/mL",
        "Manufacturer": "SIEMENS",
        "ManufacturersModelName": "Biograph64",
        "ReconMethodName": "PSF+TOF 3i21s",
        "ReconMethodParameterLabels": ["iterations", "subsets"],
        "ReconMethodParameterValues": [3, 21],
        "ReconMethodParameterUnits": ["none", "none"],
        "ReconFilterType": "XYZ Gauss5.00",
        "ReconFilterSize": 5,
        "TracerRadionuclide": "F18",
        "RadionuclideHalfLife": 6586.2,
        "BodyWeight": 80,
        "InjectedRadioactivity": 3.5e8,
        "InjectedRadioactivityUnits": "Bq",
        "InjectionStart": -3600,
        "ScanStart": 0,
        "FrameTimesStart": [0],
        "FrameDuration": [300],
        "ImageDecayCorrected": True,
        "ImageDecayCorrectionTime": 0,
        "DecayCorrectionFactor": [1.0159],
        "ScatterFraction": [31],
        "SUVFactor": pytest.approx(1 / bq_per_ml()[1, 0, 0]),
    }
    assert json.loads(json.dumps(facts)) == facts


def test_malformed_details_do_not_block_the_image(tmp_path):
    for file in saved(tmp_path, pet_slices(PatientWeight="80.0", RadionuclideTotalDose="1234")).iterdir():
        content = file.read_bytes().replace(b"80.0", b"80,0").replace(b"1234", b"n/a ")
        file.write_bytes(content.replace(b"20240305", b"00000000").replace(b"110000", b"99xx00"))
    close(image := read_series(tmp_path), bq_per_ml())
    assert image.facts["BodyWeight"] == 80 and "SUVFactor" not in image.facts
    write_derived_series(image, tmp_path, tmp_path / "derived", "none")
    assert pydicom.dcmread(tmp_path / "derived/000001.dcm").PatientID == SECRET
