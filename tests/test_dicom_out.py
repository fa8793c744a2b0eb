"""The DICOM series that lowpet writes, as dcm2niix and dicom3tools see them."""

import json
import shutil
import subprocess
from datetime import datetime

import nibabel as nib
import numpy as np
import pydicom
import pytest
from conftest import need
from dicom_series import (
    DOSE_BQ,
    SECRET,
    SUV,
    bq_per_ml,
    enhanced_pet,
    headers,
    item,
    mapping,
    mean_left,
    pet_slices,
    saved,
)
from helpers import lowpet, refused

from lowpet import Image, InputError
from lowpet.corrections.units import quantified
from lowpet.formats.dicom import check_destination, read_series, write_derived_series, write_series
from lowpet.formats.images import read_image


def errors(folder):
    """What the validators object to, in the first and last file and between all of them."""
    files = sorted(folder.iterdir())
    commands = ("dciodvfy", files[0]), ("dciodvfy", files[-1]), ("dcentvfy", *files)
    said = [
        subprocess.run([need(shutil.which(tool), "dicom3tools"), *rest], capture_output=True, errors="replace").stderr
        for tool, *rest in commands
    ]
    assert "Image" in said[0]  # the class that it recognised
    return {line for text in said for line in text.splitlines() if "Error" in line}


def converted(folder):
    """By dcm2niix, with its sidecar."""
    (out := folder.with_name(f"{folder.name}-nifti")).mkdir()
    command = [need(shutil.which("dcm2niix"), "dcm2niix"), "-f", "x", "-o", out, folder]
    subprocess.run(command, check=True, capture_output=True)
    (file,) = out.glob("*.nii")
    nifti = nib.load(file)
    return Image(nifti.get_fdata(), nifti.affine, json.loads(file.with_suffix(".json").read_text()))


def same(found, image):
    found = found.reoriented(image.affine)
    assert found.same_grid(image)
    np.testing.assert_allclose(found.data, image.data, atol=5e-5 * np.abs(image.data).max())


def viewers_factor(part):
    """From rescaled values to SUV, as QIBA's recipe has viewers do it."""
    if part.Units == "GML":
        return 1.0
    injection, form = part.RadiopharmaceuticalInformationSequence[0], "%Y%m%d%H%M%S.%f"
    assert part.Units == "BQML" and part.DecayCorrection == "START" and {"ATTN", "DECY"} <= set(part.CorrectedImage)
    began = datetime.strptime(part.SeriesDate + part.SeriesTime, form)
    assert began <= datetime.strptime(part.AcquisitionDate + part.AcquisitionTime, form)
    assert injection.RadiopharmaceuticalStartDateTime[8:] == injection.RadiopharmaceuticalStartTime
    delay_s = (began - datetime.strptime(injection.RadiopharmaceuticalStartDateTime, form)).total_seconds()
    dose_bq = injection.RadionuclideTotalDose * 0.5 ** (delay_s / injection.RadionuclideHalfLife)
    return 1000 * part.PatientWeight / dose_bq


def test_a_denoised_series_goes_back_to_dicom_as_derived(data, tmp_path):
    source, out = (
        data / "pet-t1-sarcoma/pet_dicom",
        ("--method", "gaussian", "--set", "fwhm_mm=8", "-o", tmp_path / "o.nii"),
    )
    lowpet("denoise", source, *out, "--dicom", tmp_path / "new")
    nifti, series = read_image(tmp_path / "o.nii"), read_image(tmp_path / "new")
    assert series.same_grid(nifti) and series.facts["Units"] == "g/mL"
    np.testing.assert_allclose(series.data, nifti.data, atol=2e-5 * nifti.data.max())
    old = {each.SOPInstanceUID: each for each in map(pydicom.dcmread, source.glob("*.dcm"))}
    new = list(map(pydicom.dcmread, (tmp_path / "new").iterdir()))
    assert (
        len({each.SOPInstanceUID for each in new} - set(old)) == len(old)
        and len({each.SeriesInstanceUID for each in new}) == 1
    )
    for each in new:
        parent = old[each.SourceImageSequence[0].ReferencedSOPInstanceUID]
        assert each.ImageType[0] == "DERIVED" and each.SeriesInstanceUID != parent.SeriesInstanceUID
        assert all(each[key] == parent[key] for key in ("StudyInstanceUID", "ImagePositionPatient", "PatientID"))
        assert each.file_meta.MediaStorageSOPInstanceUID == each.SOPInstanceUID
    assert "exists" in refused("denoise", source, *out, "--dicom", tmp_path / "new")
    assert "not a DICOM series" in refused(
        "denoise", data / "pet-t1-sarcoma/PET_image.nii.gz", *out, "--dicom", tmp_path / "x"
    )
    assert errors(tmp_path / "new") < errors(source)
    same(converted(tmp_path / "new"), nifti)


PHILIPS = {
    "Manufacturer": "Philips",
    "private": [(0x70530010, "LO", "Philips PET Private Group"), (0x70531000, "DS", 2)],
}


@pytest.mark.parametrize(
    "changes",
    [
        {"RealWorldValueMappingSequence": [mapping(0.4)], "PixelPaddingValue": 0},
        PHILIPS,
        PHILIPS | {"Units": "CNTS"},
        {"Units": "GML", "SUVType": "LBM"},
        {
            "DecayCorrection": "NONE",
            "DecayFactor": ...,
            "each": lambda height, frame: {"AcquisitionTime": f"11{height // 3}000"},
        },
    ],
    ids=["mapping", "Philips in Bq/mL", "Philips in counts", "lean mass", "beds not corrected"],
)
def test_a_derived_series_is_valid_and_means_what_its_source_does(tmp_path, changes):
    image = read_series(source := saved(tmp_path / "source", pet_slices(**changes)))
    write_derived_series(half := image.with_data(image.data / 2), source, new := tmp_path / "new", "halving")
    same(found := read_series(new), half)
    assert found.facts == image.facts and errors(new) == set()
    same(converted(new), half.with_data(bq_per_ml() / 2))
    for part in headers(new):
        assert "RealWorldValueMappingSequence" not in part and "PixelPaddingValue" not in part
        assert (0x70531000 in part) == (part.Units == "CNTS")


def test_an_enhanced_source_gives_an_enhanced_series_with_a_true_mapping(tmp_path):
    dataset = enhanced_pet(bq_per_ml()[..., None] * [1, 2], [(0, 10), (10, 50)])
    converted_from = item(RealWorldValueMappingSequence=[mapping(0.4, "g/ml{SUVibw}")], Laterality="L")
    dataset.SharedFunctionalGroupsSequence[0].UnassignedSharedConvertedAttributesSequence = [converted_from]
    image = read_series(source := saved(tmp_path / "source", [dataset]))
    write_derived_series(half := image.with_data(image.data / 2 - 99), source, new := tmp_path / "new", "halving")
    same(found := read_series(new), half)
    assert found.facts == image.facts and errors(new) <= errors(source)
    (dataset,) = headers(new)
    assert "SUVibw" not in str(dataset)
    for groups in dataset.PerFrameFunctionalGroupsSequence:
        (entry,) = groups.RealWorldValueMappingSequence
        assert entry.RealWorldValueSlope == groups.PixelValueTransformationSequence[0].RescaleSlope
    assert dataset.ImageType[0] == dataset.SharedFunctionalGroupsSequence[0].PETFrameTypeSequence[0].FrameType[0]


def test_a_derived_series_needs_its_sources_grid_and_units(tmp_path):
    image = read_series(source := saved(tmp_path / "source", pet_slices()))
    for other, message in ((image.reoriented(), "not on this series' grid"), (quantified(image, True), "same units")):
        with pytest.raises(InputError, match=message):
            write_derived_series(other, source, tmp_path / "new", "none")
    assert list(tmp_path.iterdir()) == [source]


def reconstruction(frames_s=((0, 600),), leave_out=(), **changes):
    """With negative voxels, and with its axes in another order than DICOM's."""
    values = bq_per_ml(2400.5)[..., None] * np.arange(1, 1 + len(frames_s))
    values = values + np.random.default_rng(0).normal(0, 500, values.shape)
    facts = {
        "Units": "Bq/mL",
        "Uncorrected": ["dead time"],
        "ReconMethodName": "osem",
        "TracerRadionuclide": "F18",
        "InjectedRadioactivity": DOSE_BQ,
        "InjectedRadioactivityUnits": "Bq",
        "InjectionStart": -2400.5,
        "SUVFactor": SUV.max() / bq_per_ml(2400.5).max(),
        "ScanStart": 0,
        "FrameTimesStart": [start_s for start_s, _ in frames_s],
        "FrameDuration": [length_s for _, length_s in frames_s],
        "ImageDecayCorrected": True,
        "ImageDecayCorrectionTime": 0,
    }
    affine = np.array([[0, 2.5, 0, -31], [-2, 0, 0, 17], [0, 0, -3, 8.25], [0, 0, 0, 1]])
    kept = {key: value for key, value in (facts | changes).items() if key not in leave_out}
    return Image(np.float32(values.squeeze()), affine, kept)


@pytest.mark.parametrize("frames_s", [[(0, 600)], [(1200, 300)], [(0, 10), (10, 30.5), (60, 600)]])
def test_a_reconstruction_gives_a_viewer_the_right_suv(tmp_path, frames_s):
    write_series(image := reconstruction(frames_s), folder := tmp_path / "series")
    assert errors(folder) == set() and image.data.min() < 0
    same(theirs := converted(folder), image)
    if len(frames_s) > 1:  # dcm2niix gives no times for a single frame
        assert all(theirs.facts[key] == image.facts[key] for key in ("FrameTimesStart", "FrameDuration"))
    for part, frame_s in zip(headers(folder)[::6], frames_s, strict=True):
        assert viewers_factor(part) == pytest.approx(image.facts["SUVFactor"], rel=1e-5)
        assert part.DecayFactor == pytest.approx(1 / mean_left(*frame_s))
        assert (part.PatientName, part.PatientID, part.PatientWeight) == ("", "", 80)
    same(ours := read_series(folder), image)
    for key in image.facts.keys() - {"Uncorrected", "SUVFactor"}:
        assert ours.facts[key] == image.facts[key]
    assert ours.facts["SUVFactor"] == pytest.approx(image.facts["SUVFactor"], rel=1e-5)


def test_the_patient_comes_from_the_named_series_and_the_injection_does_not(tmp_path):
    named = pet_slices(PatientWeight=60, SeriesTime="001000", RadionuclideTotalDose=1e8)
    like = saved(tmp_path / "like", named)
    write_series(image := reconstruction(), tmp_path / "own", like)
    write_series(reconstruction(leave_out=["SUVFactor"]), tmp_path / "weighed", like / "IM0")
    assert errors(tmp_path / "own") == set()
    own, weighed = headers(tmp_path / "own")[0], headers(tmp_path / "weighed")[0]
    assert own.PatientName == f"{SECRET}^Zoë" and own.SeriesInstanceUID != named[0].SeriesInstanceUID
    for key in ("PatientID", "PatientBirthDate", "StudyInstanceUID", "FrameOfReferenceUID", "StudyDate"):
        assert own[key].value == named[0][key].value
    assert viewers_factor(own) == pytest.approx(image.facts["SUVFactor"], rel=1e-5)
    assert viewers_factor(weighed) == pytest.approx(image.facts["SUVFactor"] * 60 / 80, rel=1e-5)


@pytest.mark.parametrize(
    "image",
    [
        quantified(reconstruction(), suv=True),
        reconstruction(TracerRadionuclide="Sc44"),
        reconstruction(leave_out=["InjectionStart"]),
        reconstruction(Units="kBq/mL", SUVFactor=1000 * reconstruction().facts["SUVFactor"]),
        reconstruction(Units="Bq/ml"),
        reconstruction(ImageDecayCorrectionTime=300),
    ],
    ids=["SUV", "no half-life", "no time", "kBq/mL", "Bq/ml", "corrected to a later time"],
)
def test_other_units_and_scant_facts_still_give_the_right_suv(tmp_path, image):
    write_series(image, folder := tmp_path / "series")
    assert errors(folder) == set()
    theirs = converted(folder)
    expected = image.with_data(image.data * image.facts.get("SUVFactor", 1))
    same(theirs.with_data(theirs.data * viewers_factor(headers(folder)[0])), expected)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (reconstruction(leave_out=["SUVFactor"]), "the patient's weight"),
        (reconstruction(InjectedRadioactivity=350), "the dose"),
        (reconstruction(leave_out=["SUVFactor"], Units="arbitrary", Uncorrected=["scatter"]), "no factor"),
        (Image(reconstruction().data, np.eye(4), {"Units": "Bq/mL"}), "the dose"),
    ],
    ids=["no weight", "impossible dose", "not calibrated", "simulated"],
)
def test_a_series_claims_no_suv_that_is_not_known(tmp_path, image, message):
    write_series(image, folder := tmp_path / "series")
    assert errors(folder) == set()
    same(converted(folder), image)
    with pytest.raises(InputError, match=message):
        quantified(read_series(folder), suv=True)


def test_a_destination_can_be_checked_before_the_image_exists(tmp_path):
    like = saved(tmp_path / "like", pet_slices())
    check_destination(tmp_path / "new", like)
    with pytest.raises(InputError, match="exists; name a new folder"):
        check_destination(like)
    with pytest.raises(InputError, match="holds 0 DICOM image series"):
        (empty := tmp_path / "empty").mkdir()
        check_destination(tmp_path / "new", empty)
    assert not (tmp_path / "new").exists()


def test_a_failure_leaves_nothing(tmp_path, monkeypatch):
    image, folder = reconstruction(), tmp_path / "series"
    with pytest.raises(InputError, match="right angles"):
        write_series(image.moved(np.eye(4) + 0.2 * np.eye(4, k=1)), folder)
    with pytest.raises(InputError, match="needs the times of each"):
        write_series(reconstruction([(0, 1), (1, 1)], FrameDuration=[1]), folder)
    with pytest.raises(InputError, match="no such file"):
        write_series(image, folder, tmp_path / "absent")
    save = pydicom.Dataset.save_as

    def until_full(part, path, **options):
        if part.InstanceNumber == 4:
            raise OSError("no space left")
        save(part, path, **options)

    monkeypatch.setattr(pydicom.Dataset, "save_as", until_full)
    with pytest.raises(OSError, match="no space"):
        write_series(image, folder)
    assert list(tmp_path.iterdir()) == []
