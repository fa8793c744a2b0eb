"""Raw PET-BIDS datasets, written and listed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import PROMPT, addresses, ball, lowpet, save, timed, write_scan

from lowpet import InputError
from lowpet.formats.bids import RawImage, checked_fields, list_pet_images, write_derivative, write_raw_dataset
from lowpet.formats.images import image_files, read_image, write_image

FIELDS = {"TracerName": "FDG", "ModeOfAdministration": "bolus", "TimeZero": "00:00:00"}
VALUES = np.random.default_rng(0).random((5, 6, 7))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A whole scan and its frames, as `lowpet recon` writes them, and two T1 images."""
    folder, rng = tmp_path_factory.mktemp("made"), np.random.default_rng(0)
    scan = write_scan(folder, timed(addresses(ball((0, 0, 0), 9, 9000, rng), rng) + PROMPT, 2))
    quick = ("--iterations", 1, "--subsets", 1, "--voxel-mm", 8)
    lowpet("recon", scan, *quick, "--frames", "1x0.5,1x0.7,1x0.8", "-o", folder / "frames.nii.gz")
    lowpet("recon", scan, *quick, "-o", folder / "whole.nii.gz")
    for name in ("t1.nii", "other.nii"):
        save(folder / name, VALUES, np.eye(4))
    (folder / "other.json").write_text('{"NonlinearGradientCorrection": false, "PatientName": "Zyxwvut"}')
    return folder


def errors(dataset):
    command = [Path(sys.executable).with_name("bids-validator-deno"), "--json", dataset]
    verdict = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"DENO_NO_UPDATE_CHECK": "1"})
    return [issue for issue in json.loads(verdict.stdout)["issues"]["issues"] if issue["severity"] == "error"]


def test_a_raw_dataset_is_valid_lists_itself_and_gives_a_valid_derivative(made, tmp_path):
    frames, whole = made / "frames.nii.gz", made / "whole.nii.gz"
    images = [
        RawImage("01", whole, made / "t1.nii"),
        RawImage("sub-02_ses-a_trc-FDG_rec-osem_run-1", frames, made / "t1.nii"),
        RawImage("sub-02_ses-a_trc-UCBJ_run-2", whole, made / "other.nii", {"TracerName": "UCB-J"}),
        RawImage("sub-02_ses-b_task-rest", whole),
    ]
    write_raw_dataset(raw := tmp_path / "raw", "Study", images, FIELDS | {"NonlinearGradientCorrection": True})
    assert errors(raw) == []
    records = list_pet_images(raw)
    assert [each.name for each in records] == ["sub-01", *(each.name for each in images[1:])]
    assert [each.facts["TracerName"] for each in records] == ["FDG", "FDG", "UCB-J", "FDG"]
    assert records[1].facts["InjectionStart"] == -3600 and records[1].facts["InjectedMass"] == "n/a"
    np.testing.assert_array_equal(read_image(records[1].image, series=True).data, read_image(frames, series=True).data)
    second = json.loads((raw / "sub-02/ses-a/anat/sub-02_ses-a_run-2_T1w.json").read_text())
    assert second["NonlinearGradientCorrection"] is False and "PatientName" not in second

    write_derivative(
        out := tmp_path / "out", "Study", [(each.name, "my_nlm", True, each.image) for each in records[1:]]
    )
    assert errors(out) == []
    assert sorted(path.name for path in out.rglob("*.nii.gz")) == [
        "sub-02_ses-a_trc-FDG_rec-osem_run-1_desc-mynlm_pet.nii.gz",
        "sub-02_ses-a_trc-UCBJ_rec-frames_run-2_desc-mynlm_pet.nii.gz",
        "sub-02_ses-b_task-rest_rec-frames_desc-mynlm_pet.nii.gz",
    ]
    with pytest.raises(InputError, match="not a derivative"):
        list_pet_images(out)


def test_a_series_and_its_whole_scan_get_different_names(made, tmp_path):
    images = [("sub-1_rec-a", "nlm", series, made / "whole.nii.gz") for series in (True, False)]
    write_derivative(tmp_path / "out", "Study", images)
    assert {path.name.split("_")[1] for path in tmp_path.rglob("*.nii.gz")} == {"rec-a", "rec-aframes"}


@pytest.mark.parametrize(
    ("names", "fields", "message"),
    [
        (["01"], {}, r"01: BIDS requires what no header gives: TracerName, ModeOfAdministration .*, TimeZero"),
        (["01"], FIELDS | {"ModeOfAdministration": "bolus-infusion"}, "InfusionRadioactivity, InfusionStart"),
        (["01"], FIELDS | {"InjectedMass": 2}, "gives: InjectedMassUnits;"),
        (["01"], FIELDS | {"ScanStart": 3600}, "ScanStart is given as 3600"),
        (["01"], FIELDS, "t1.nii: BIDS requires what no header gives: NonlinearGradientCorrection"),
        (["a-1", "a_1"], FIELDS, "another image is sub-a1_pet"),
        (["01", "01_ses-2"], FIELDS, "only some"),
        (["sub-01_run-x"], FIELDS, "name a raw PET image"),
    ],
)
def test_nothing_is_invented_and_nothing_is_left_by_a_refusal(made, tmp_path, names, fields, message):
    images = [RawImage(name, made / "frames.nii.gz", made / "t1.nii") for name in names]
    with pytest.raises(InputError, match=message):
        write_raw_dataset(tmp_path / "raw", "Study", images, fields)
    assert not list(tmp_path.iterdir())


def test_a_value_and_its_units_come_from_one_side_and_no_folder_is_replaced(made, tmp_path):
    image, dose = (
        read_image(made / "whole.nii.gz"),
        {"InjectedRadioactivity": 7, "InjectedRadioactivityUnits": "mCi"},
    )
    own = {key: image.facts.pop(key) for key in dose}
    write_image(image, tmp_path / "bare.nii")
    images = [RawImage("01", made / "whole.nii.gz"), RawImage("02", tmp_path / "bare.nii")]
    write_raw_dataset(tmp_path / "raw", "Study", images, FIELDS | dose)
    assert [{key: each.facts[key] for key in dose} for each in list_pet_images(tmp_path / "raw")] == [own, dose]
    write_image(image.with_facts(InjectedRadioactivityUnits="Bq"), tmp_path / "bare.nii")
    with pytest.raises(InputError, match="gives: InjectedRadioactivityUnits"):
        write_raw_dataset(tmp_path / "other", "Study", images[1:], FIELDS | {"InjectedRadioactivity": 7})
    with pytest.raises(InputError, match="exists"):
        write_raw_dataset(tmp_path, "Study", images, FIELDS)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"TracerNam": "FDG"}, "did you mean 'TracerName'"),
        ({"TimeZero": 47082}, "in quotes"),
        ({"InjectedRadioactivity": "185 MBq"}, "must be a number"),
        ({"PatientName": "X"}, "not a PET-BIDS field"),
    ],
)
def test_wrong_fields_are_named(fields, message):
    with pytest.raises(InputError, match=message):
        checked_fields(fields)


def test_a_dataset_is_listed_with_inherited_facts_and_each_sessions_t1(tmp_path):
    files = {
        "dataset_description.json": {},
        "pet.json": {"Units": "Bq/mL", "TracerName": "FDG", "ScanStart": 0, "InstitutionName": "Zyxwvut"},
        "trc-PIB_pet.json": {"TracerName": "PIB"},
        "sub-1/sub-1_pet.json": {"ScanStart": 5},
        "sub-1/ses-a/pet/sub-1_ses-a_trc-PIB_run-2_pet.json": {"ScanStart": 9},
        "sub-1/ses-a/pet/sub-1_ses-a_recording-manual_blood.json": {"ScanStart": 1},
    }
    pets = [f"sub-1/ses-a/pet/sub-1_ses-a_trc-PIB_run-{run}_pet.nii" for run in (1, 2)]
    pets += ["sub-1/ses-c/pet/sub-1_ses-c_pet.nii.gz", "sub-10/ses-b/pet/sub-10_ses-b_pet.nii.gz"]
    t1s = [f"sub-1/ses-a/anat/sub-1_ses-a{more}_T1w.nii" for more in ("_ce-gd", "_run-1", "_run-2")]
    t1s += ["sub-1/ses-b/anat/sub-1_ses-b_T1w.nii", "sub-10/ses-mr/anat/sub-10_ses-mr_T1w.nii"]
    for name in [*files, *pets, *t1s, "derivatives/x/sub-1/pet/sub-1_desc-x_pet.nii"]:
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(files[name])) if name in files else save(path, VALUES, np.eye(4))
    records = list_pet_images(str(tmp_path))
    assert [(each.subject, each.facts["TracerName"], each.facts["ScanStart"], each.t1) for each in records] == [
        ("sub-1", "PIB", 5, tmp_path / t1s[1]),
        ("sub-1", "PIB", 9, tmp_path / t1s[1]),
        ("sub-1", "FDG", 5, None),
        ("sub-10", "FDG", 0, tmp_path / t1s[4]),
    ]
    assert records[1].entities == {"sub": "1", "ses": "a", "trc": "PIB", "run": "2"}
    assert read_image(records[1].image).facts == records[1].facts and "InstitutionName" not in records[1].facts
    assert set(image_files(records[1].image)) == {tmp_path / name for name in [pets[1], *list(files)[1:5]]}
    save(tmp_path / f"{pets[0]}.gz", VALUES, np.eye(4))
    with pytest.raises(InputError, match="the same entities"):
        list_pet_images(tmp_path)
