"""What passes from another program's sidecar, and what never does."""

import json

import numpy as np
import pytest
from helpers import lowpet, save
from hypothesis import given, settings
from hypothesis import strategies as st

from lowpet import InputError
from lowpet.formats.images import read_image
from lowpet.formats.pet_fields import FIELDS, safe_facts

VALUES = np.random.default_rng(0).random((9, 9, 9, 2))
REQUIRED = {
    "Manufacturer": "GE MEDICAL SYSTEMS",
    "ManufacturersModelName": "Discovery MI",
    "Units": "kBq/mL",
    "TracerName": "[11C]Cimbi-36",
    "TracerRadionuclide": "C11",
    "InjectedRadioactivity": 573.2,
    "InjectedRadioactivityUnits": "MBq",
    "InjectedMass": "n/a",
    "InjectedMassUnits": "n/a",
    "SpecificRadioactivity": 353.5,
    "SpecificRadioactivityUnits": "GBq/umol",
    "ModeOfAdministration": "bolus-infusion",
    "TimeZero": "13:04:42",
    "ScanStart": 0,
    "InjectionStart": -12,
    "FrameTimesStart": [0, 60],
    "FrameDuration": [60, 120],
    "AcquisitionMode": "list mode",
    "ImageDecayCorrected": True,
    "ImageDecayCorrectionTime": 0,
    "ReconMethodName": "3D-OSEM-PSF",
    "ReconMethodParameterLabels": ["iterations", "subsets", "lower_threshold"],
    "ReconFilterType": ["Gaussian", "Shepp 0.5"],
    "AttenuationCorrection": "[137Cs]transmission scan-based",
}
RECOMMENDED = {
    "TracerSNOMED": "35321007",
    "TracerRadLex": "RID11685",
    "MolarActivityMeasTime": "12:59:00",
    "Purity": 99,
    "PharmaceuticalName": "Citalopram",
    "PharmaceuticalDoseAmount": [5, 10],
    "ReconMethodParameterValues": [10, 16, 0],
    "ReconMethodParameterUnits": ["none", "none", "keV"],
    "ReconMethodImplementationVersion": "VE11P 4.2.1",
    "AttenuationCorrectionMethodReference": "Carney et al. 2006, doi:10.1118/1.2174132",
    "ScatterFraction": [31.5, 30],
    "SinglesRate": [2e6, 1e6],
}
PRIVATE = {
    "PatientName": "zyxwvut^qponm",
    "PatientID": "k4711",
    "InstitutionName": "Zyxwvut Hospital",
    "ScanDate": "2021-03-04",
    "AcquisitionDateTime": "2021-03-04T13:04:42",
    "SeriesDescription": "Zyxwvut",
    "DeviceSerialNumber": "4711",
}


def with_sidecar(folder, content):
    (folder / "a.json").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return save(folder / "a.nii", VALUES, np.diag([2, 2, 2, 1]))


def test_a_denoised_image_keeps_the_acquisition_and_not_the_patient(tmp_path):
    source = with_sidecar(tmp_path, REQUIRED | RECOMMENDED | PRIVATE)
    lowpet("denoise", source, "--method", "gaussian", "-o", tmp_path / "b.nii")
    text = (tmp_path / "b.json").read_text()
    assert (
        len(REQUIRED) == 24 and {key: json.loads(text)[key] for key in REQUIRED | RECOMMENDED} == REQUIRED | RECOMMENDED
    )
    assert not any(secret in text.lower() for secret in ("zyx", "4711", "2021"))


@pytest.mark.parametrize(
    "secret",
    [
        *("Jane Miller", "MILLER", "miller^jane", "JaneMiller", "Müller", "王芳", "dr miller", "qponm", "ofzyxwvut"),
        *("jane miller", "miller", "joe", "müller"),
        *("2021-03-04", "20210304", "4.3.2021", "03/04/21", "4 march", "Mar 2021", "2021_03_04", "2021-03"),
        *("4711", "id 8812345", "1.2.840.1.2.3", "jm@site.org", "/home/miller", r"d:\miller"),
    ],
)
@pytest.mark.parametrize("key", ["AttenuationCorrection", "TracerName", "ReconFilterType"])
def test_free_text_loses_names_numbers_and_dates(key, secret, caplog):
    assert safe_facts(PRIVATE | {key: f"FDG with {secret}"}, "a.json") == {key: "FDG with [removed]"}
    assert key in caplog.text and secret not in caplog.text


@pytest.mark.parametrize(
    ("key", "text"),
    [
        *(("TracerName", name) for name in ("[18F]Florbetapir", "WAY-100635", "AZ10419369", "68Ga-PSMA-11", "UCB-J")),
        *(("TracerName", name) for name in ("Fluorodeoxyglucose F^18^", "Pittsburgh compound B", "18F-Flutemetamol")),
        ("Manufacturer", "Philips Medical Systems"),
        ("ManufacturersModelName", "High-Resolution Research Tomograph (HRRT, CTI/Siemens)"),
        ("ManufacturersModelName", "Biograph128_Vision 600 Edge-1208"),
        ("ManufacturersModelName", "uEXPLORER"),
        ("ReconMethodName", "PSF+TOF 4i5s"),
        ("ReconMethodName", "Ordinary Poisson Ordered Subset Expectation Maximization"),
        ("ReconMethodName", "BLOB-OS-TF"),
        ("AttenuationCorrection", "measured,AC_CT_Brain, 0.096000 cm-1"),
        ("InjectedRadioactivityUnits", "\N{MICRO SIGN}Ci"),
        ("BodyPart", "EXTREMITY"),
        ("TracerRadionuclide", "^18^Fluorine"),
        ("ReconFilterType", "XYZ Gauss2.00"),
        *(("AttenuationCorrection", text) for text in ("Activity decay corrected", "DIXON Brain HiRes", "n/a")),
        *(("AttenuationCorrection", text) for text in ("10-min transmission scan", "CT-based, bilinear scaling")),
        *(("MolarActivityUnits", text) for text in ("GBq/\N{MICRO SIGN}mol", "MBq/nmol", "mCi/ug", "Bq/g")),
        ("ReconMethodImplementationVersion", "Syngo VB20 P"),
        ("PharmaceuticalDoseRegimen", "Single oral dose, 3 hours before the scan"),
        *(("TracerName", name) for name in ("Gallium citrate", "Ga-68 Pentixafor", "(R)-[11C]PK11195")),
        ("TaskName", "Rest"),
        ("CogAtlasID", "https://www.cognitiveatlas.org/task/id/trm_4c8a834779883"),
    ],
)
def test_the_words_of_the_trade_pass(key, text):
    assert safe_facts(PRIVATE | {key: text}, "a.json") == {key: text}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ({"Units": "BQML"}, {"Units": "Bq/mL"}),
        ({"PatientWeight": 81, "SUVType": "LBMJAMES128"}, {"BodyWeight": 81, "SUVType": "LBMJAMES128"}),
        ({"BodyWeight": 180, "BodyWeightUnits": "lb"}, {}),
        ({"Units": "GML"}, {"Units": "g/mL"}),
        ({"Units": "PROPCNTS"}, {"Units": "arbitrary"}),
        ({"units": " kBq/cc"}, {"Units": "kBq/mL"}),
        ({"Units": "nCi/mL"}, {"Units": "nCi/mL"}),
        ({"TimeZero": "2021-03-04T09:04:42.5"}, {"TimeZero": "09:04:42"}),
        ({"TimeZero": "2021-03-04", "ScanStart": float("nan")}, {}),
        (
            {"FrameDuration": "60", "ImageDecayCorrected": "false"},
            {"FrameDuration": [60], "ImageDecayCorrected": False},
        ),
    ],
)
def test_values_get_their_bids_form(typed, meant):
    assert safe_facts(typed, "a.json") == meant


def test_translated_units_pass_as_they_are():
    for code in (
        "CM2ML",
        "CNTS",
        "CPS",
        "1CM",
        "PCNT",
        "MGMINML",
        "UMOLMINML",
        "MLMING",
        "STDDEV",
        "hounsfield",
        "a.u.",
    ):
        assert "removed" not in (units := safe_facts({"Units": code}, "a.json")["Units"]) and units != code


@pytest.mark.parametrize(
    "content",
    [b'{"a": [1,]}', b'{"a": "in units of mm",}', b'{"a": "caf\xe9"}', b'{"a": inf}', b"", b"[1]", b"[" * 99_999],
)
def test_a_flawed_sidecar_that_is_not_needed_does_not_block_its_image(tmp_path, content):
    assert read_image(with_sidecar(tmp_path, content), series=True).facts == {"TimeStep": 1}


def test_units_are_never_lost_to_a_flaw(tmp_path):
    for content in (b'{"a": "caf\xe9", "Units": "1/mm"}', '{"Units": "1/mm"}'.encode("utf-16")):
        assert read_image(with_sidecar(tmp_path, content), series=True).facts["Units"] == "1/mm"
    with pytest.raises(InputError, match=r"line 2.*gives the image's Units"):
        read_image(with_sidecar(tmp_path, b'{\n"Units": "1/mm",}'), series=True)


def test_an_identifier_added_to_our_own_sidecar_does_not_pass(tmp_path):
    own = {"LowpetFormat": 1, "Prompts": [5], "PatientPosition": "HFS", "Device": "cpu", "TimeStep": 1}
    added = {key: value for key, value in PRIVATE.items() if key != "SeriesDescription"}
    assert read_image(with_sidecar(tmp_path, own | added), series=True).facts == own


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=9),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=1),
    max_leaves=3,
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from([*FIELDS, *PRIVATE]), JSON, max_size=4))
def test_any_values_give_strict_json_of_known_fields(fields):
    facts = safe_facts(fields, "a.json")
    assert json.loads(json.dumps(facts, allow_nan=False)) == facts and facts.keys() <= FIELDS.keys()
