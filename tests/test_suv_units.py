"""Bq/mL and body-weight SUV from each way in which vendors state them."""

import tarfile

import nibabel as nib
import numpy as np
import pytest
from dicom_series import DOSE_BQ, F18_S, SUV, bq_per_ml, code, headers, mean_left, pet_slices, saved
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from lowpet import Image, InputError
from lowpet.corrections.suv import with_plausible_dose
from lowpet.corrections.units import quantified
from lowpet.formats.dicom import read_series
from lowpet.formats.images import read_image, write_image


@pytest.fixture(scope="module")
def objects(data, tmp_path_factory):
    with tarfile.open(data / "suv-reference/objects.tar.xz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("objects"), filter="data")
    return folder


def reference_values(series, objects):
    """The minimum, median and maximum SUV in the objects' mask."""
    suv = quantified(read_series(series), suv=True)
    mask = nib.load(objects / "DRO_0_0/mask/DRO_mask.nii.gz")
    inside = Image(mask.get_fdata(), mask.affine).reoriented(suv.affine).data > 0
    return np.percentile(suv.data[inside], [0, 50, 100])


@pytest.mark.parametrize("name", "0_0 1_0 2_0 2_1 2_2 2_4 3_0 3_1 3_3 3_4 4_0 4_2".split())  # noqa: SIM905
def test_the_reference_objects(objects, name):
    assert reference_values(objects / f"DRO_{name}/PT", objects) == pytest.approx([0.2, 1, 4], rel=0.01)


def test_the_surface_area_object_is_right_to_its_stored_precision(objects):
    """It stores 5, 26 and 105, which are not in the ratio 0.2 : 1 : 4, so no factor brings all within 1 %."""
    step = 0.01 * 70_000 / 18_481  # the slope, times the weight in g over Du Bois's area in cm²
    found = reference_values(objects / "DRO_2_3/PT", objects)
    assert found == pytest.approx(step * np.array([5, 26, 105]), rel=1e-4)
    assert found == pytest.approx([0.2, 1, 4], abs=0.62 * step)


def philips_activity(part, injection):
    part.Manufacturer, part.Units, part.RescaleSlope = "Philips Medical Systems", "CNTS", 0.125
    part.add_new(0x70531009, "DS", 8)


def late_series_time(part, injection):
    """Two beds, of which the first begins 10 min after the time that the values are corrected to."""
    start_s = 600 if part.InstanceNumber <= 10 else 900
    part.SeriesTime, part.AcquisitionTime = "124500", f"11{start_s // 60}00"
    part.FrameReferenceTime = 1000 * start_s + 149_605


def time_without_date(part, injection):
    del injection.RadiopharmaceuticalStartDateTime


def gallium(part, injection):
    injection.RadionuclideHalfLife = 4057.7
    injection.RadionuclideCodeSequence = code("C-131A3", "SRT", "^68^Gallium")
    part.RescaleSlope = f"{0.5 ** (3600 / 4057.7 - 3600 / F18_S):.8f}"


@pytest.mark.parametrize("change", [philips_activity, late_series_time, time_without_date, gallium])
def test_the_reference_objects_that_are_only_described(objects, tmp_path, change):
    """2_5, 3_2, 4_1 and 5_0, made from the default object."""
    for part in (slices := headers(objects / "DRO_0_0/PT")):
        change(part, part.RadiopharmaceuticalInformationSequence[0])
    assert reference_values(saved(tmp_path, slices), objects) == pytest.approx([0.2, 1, 4], rel=0.001)


def beds(**second):
    return lambda height, frame: second if height >= 3 else {}


BQ, UPPER = bq_per_ml(), np.arange(6) >= 3
PHILIPS = {"Manufacturer": "Philips Medical Systems", "Units": "CNTS"}
GE_TIME = (0x00090010, "LO", "GEMS_PETD_01"), (0x0009100D, "DT", "19990101105000.00")
ZIRCONIUM = {"RadionuclideHalfLife": 282_276, "RadiopharmaceuticalStartDateTime": "20240301100000"}
UNDATED = {"RadiopharmaceuticalStartDateTime": ...}
CALIBRATED = ["NORM", "DTIM", "ATTN", "SCAT", "RAN", "DECY", "DCAL"]
# The values that a scanner stores for SUV, and how it says so. The patient is a woman of 80 kg and 1.6 m.
CONVENTIONS = {
    "lean mass": (SUV * 48.6 / 80, {"Units": "GML", "SUVType": "LBM"}),
    "lean mass of a man": (SUV * 58 / 80, {"Units": "GML", "SUVType": "LBM", "PatientSex": "M"}),
    "Janmahasatian": (SUV * 45.206 / 80, {"Units": "GML", "SUVType": "LBMJANMA"}),
    "ideal weight, height in cm": (SUV * 52.78 / 80, {"Units": "GML", "SUVType": "IBW", "PatientSize": 160}),
    "surface area": (SUV * 18_331 / 80_000, {"Units": "CM2ML"}),
    "weight in grams": (BQ, {"PatientWeight": 80_000}),
    "Philips, both factors": (BQ / 4, PHILIPS | {"private": [(0x70531000, "DS", 0), (0x70531009, "DS", 4)]}),
    "Philips, SUV factor": (SUV * 500, PHILIPS | {"private": [(0x70531000, "DS", 0.002)]}),
    "Philips's factor beside Bq/mL": (BQ, PHILIPS | {"Units": "BQML", "private": [(0x70531000, "DS", 0.002)]}),
    "calibrated rate": (BQ * 0.06, {"Units": "CPS", "CorrectedImage": CALIBRATED}),
    "counts, beds of two lengths": (
        BQ * 0.06 / 7 * np.where(UPPER, 120, 300),
        {"Units": "CNTS", "DoseCalibrationFactor": 7, "each": beds(ActualFrameDuration=120_000)},
    ),
    "corrected to the injection": (bq_per_ml(0), {"DecayCorrection": "ADMIN"}),
    "not corrected": (BQ * mean_left(0, 300), {"DecayCorrection": "NONE"}),
    "beds not corrected": (
        BQ * np.where(UPPER, mean_left(1200, 300), mean_left(0, 300)),
        {"DecayCorrection": "NONE", "each": beds(AcquisitionTime="112000")},
    ),
    "beds": (BQ, {"each": beds(AcquisitionTime="112000", FrameReferenceTime=1_349_605)}),
    "beds without reference times": (BQ, {"FrameReferenceTime": 0, "each": beds(AcquisitionTime="112000")}),
    "first bed cut away": (BQ, {"AcquisitionTime": "112000", "FrameReferenceTime": 1_349_605}),
    "series time made earlier": (BQ, {"SeriesTime": "103000"}),
    "series of a later day": (BQ, {"SeriesDate": "20240307", "SeriesTime": "080000", "FrameReferenceTime": 0}),
    "GE's time with another date": (bq_per_ml(3000), {"private": GE_TIME}),
    "injection dated a day late": (BQ, {"RadiopharmaceuticalStartDateTime": "20240306100000"}),
    "injection's date not shifted": (BQ, {"RadiopharmaceuticalStartDateTime": "20190306100000"}),
    "injection in UTC": (BQ, {"RadiopharmaceuticalStartDateTime": "20240305090000+0000"}),
    "injection in UTC, with the clock's zone": (
        BQ,
        {"RadiopharmaceuticalStartDateTime": "20240305150000+0000", "TimezoneOffsetFromUTC": "-0500"},
    ),
    "midnight": (
        BQ,
        UNDATED | {"RadiopharmaceuticalStartTime": "2310", "SeriesTime": "0010", "AcquisitionTime": "0010"},
    ),
    "four days": (bq_per_ml(4 * 86_400 + 3600, 282_276), ZIRCONIUM),
    "nuclide by its code": (
        bq_per_ml(3600, 1221.7),
        {"RadionuclideHalfLife": ..., "RadionuclideCodeSequence": code("40565003", "SCT", "")},
    ),
}


@pytest.mark.parametrize("name", CONVENTIONS)
def test_each_convention_gives_suv_directly_and_through_bq_per_ml(tmp_path, name):
    values, changes = CONVENTIONS[name]
    image = read_series(saved(tmp_path / "series", pet_slices(values, **changes), uid.ImplicitVRLittleEndian))
    np.testing.assert_allclose(image.data * image.facts["SUVFactor"], SUV, rtol=1e-3)
    assert ("Warnings" in image.facts) == (name == "series time made earlier")
    write_image(quantified(image, suv=False), tmp_path / "bq.nii")
    activity = read_image(tmp_path / "bq.nii")
    assert activity.facts["Units"] == "Bq/mL"
    for suv in (quantified(image, suv=True), quantified(activity, suv=True)):
        np.testing.assert_allclose(suv.data, SUV, rtol=1e-3)
        assert suv.facts["Units"] == "g/mL" and np.array_equal(quantified(suv, suv=True).data, suv.data)
    if changes.get("Units", "BQML") != "BQML":
        np.testing.assert_allclose(activity.data, BQ, rtol=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"PatientWeight": 0}, "the patient's weight"),
        ({"RadionuclideTotalDose": ..., "RadionuclideHalfLife": ...}, "the dose .*; the nuclide"),
        (UNDATED | {"RadiopharmaceuticalStartTime": ...}, "the time of injection"),
        (ZIRCONIUM | UNDATED, "the time of injection"),
        ({"DecayCorrection": ...}, "the decay correction"),
        ({"CorrectedImage": ["NORM", "DECY"]}, "not corrected for attenuation"),
        ({"Units": "PROPCPS"}, "'arbitrary', with no factor"),
        (PHILIPS | {"private": [(0x70531000, "DS", 0)]}, "'counts', with no factor"),
        ({"Units": "CNTS", "private": [(0x70531000, "DS", 0.002)]}, "'counts', with no factor"),
        ({"Units": "GML", "SUVType": "LBM", "PatientSex": ""}, "type LBM, and the patient's weight, height or sex"),
        ({"PatientWeight": 900}, "the weight is 900 kg"),
        ({"PatientWeight": -80}, "the weight is -80 kg"),
        ({"RadionuclideTotalDose": 3.5e14}, "check its unit"),
        ({"RadionuclideTotalDose": 35_000}, "the image holds"),
        ({"RadionuclideTotalDose": 35_000, "DecayCorrection": "NONE"}, "the image holds"),
        ({"RadiopharmaceuticalStartDateTime": "20240304100000"}, "half-lives, before"),
        ({"RadiopharmaceuticalStartDateTime": "20240305120000"}, "55 min after the scan's end"),
        ({"RadionuclideHalfLife": 109.8, "RadionuclideCodeSequence": code("C-111A1", "SRT", "")}, "named F18"),
    ],
)
def test_an_unknown_or_impossible_suv_is_refused_and_its_image_is_read(tmp_path, changes, message):
    image = read_series(saved(tmp_path, pet_slices(**changes)))
    np.testing.assert_allclose(image.data, BQ, rtol=1e-3)
    with pytest.raises(InputError, match=message):
        quantified(image, suv=True)


def test_an_image_that_is_corrected_to_the_injection_needs_no_time(tmp_path):
    slices = pet_slices(bq_per_ml(0), DecayCorrection="ADMIN", RadiopharmaceuticalStartTime=..., **UNDATED)
    np.testing.assert_allclose(quantified(read_series(saved(tmp_path, slices)), suv=True).data, SUV, rtol=1e-3)


@given(
    units=st.sampled_from([("Bq/mL", 1), ("kBq/ml", 1e3), ("MBq/mL", 1e6)]),
    dose=st.sampled_from([("Bq", 1), ("MBq", 1e6), ("mCi", 3.7e7)]),
    injection_s=st.integers(-3600, 20),
    reference_s=st.none() | st.integers(-600, 600),
)
def test_a_sidecars_facts_give_suv_and_the_way_back(units, dose, injection_s, reference_s):
    frames_s = [(0, 30), (30, 300), (400, 1200)]
    left = [mean_left(*frame, 1221.7) if reference_s is None else 0.5 ** (reference_s / 1221.7) for frame in frames_s]
    values = bq_per_ml(-injection_s, 1221.7)[..., None] * left
    facts = {
        "Units": units[0],
        "TracerRadionuclide": "11C",
        "InjectedRadioactivity": DOSE_BQ / dose[1],
        "InjectedRadioactivityUnits": dose[0],
        "InjectionStart": injection_s,
        "BodyWeight": 80,
        "FrameTimesStart": [start_s for start_s, _ in frames_s],
        "FrameDuration": [length_s for _, length_s in frames_s],
        "ImageDecayCorrected": reference_s is not None,
        "ImageDecayCorrectionTime": reference_s or 0,
    }
    image = Image(np.float32(values / units[1]), np.diag([4.0, 5, 3, 1]), facts)
    np.testing.assert_allclose(quantified(image, suv=False).data, values, rtol=1e-5)
    suv = quantified(image, suv=True)
    np.testing.assert_allclose(suv.data, SUV[..., None] * np.ones(3), rtol=1e-4)
    back = quantified(suv, suv=False)
    expected = bq_per_ml((reference_s or 0) - injection_s, 1221.7)[..., None] * np.ones(3)
    np.testing.assert_allclose(back.data, expected, rtol=1e-4)
    assert back.facts["ImageDecayCorrected"] and back.facts["ImageDecayCorrectionTime"] == (reference_s or 0)


@pytest.mark.parametrize(
    ("facts", "suv", "message"),
    [
        ({}, False, "does not state its units"),
        ({"Units": "HU"}, True, "units are 'HU'"),
        ({"Units": "arbitrary", "Uncorrected": ["attenuation"]}, False, "not corrected for attenuation"),
        ({"Units": "g/mL"}, False, "the dose .* the patient's weight"),
        ({"Units": "Bq/mL", "InjectedRadioactivity": "n/a"}, True, "the dose"),
        ({"Units": "Bq/mL", "ImageDecayCorrected": "false", "ImageDecayCorrectionTime": 0}, True, "decay correction"),
        ({"Units": "Bq/mL", "ImageDecayCorrected": False, "FrameDuration": "n/a"}, True, "the frames' times"),
    ],
)
def test_facts_that_do_not_suffice_are_named(facts, suv, message):
    with pytest.raises(InputError, match=message):
        quantified(Image(SUV, np.eye(4), facts), suv)


def test_a_reconstruction_that_lost_its_dose_says_why_until_it_gets_another(tmp_path):
    image = read_series(saved(tmp_path, pet_slices()))
    doubted = with_plausible_dose(image.with_facts(DoseAtScanStart=2e4))
    with pytest.raises(InputError, match=r"there is no SUV, since the image holds .* 0.02 MBq are left"):
        quantified(doubted, suv=True)
    mended = doubted.with_facts(InjectedRadioactivity=350, InjectedRadioactivityUnits="MBq", InjectionStart=-3600)
    np.testing.assert_allclose(quantified(mended, suv=True).data, SUV, rtol=1e-3)
