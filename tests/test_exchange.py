"""BIDS in and out."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from studies import configure, list_scans, measure, run

from lowpet import InputError
from lowpet.formats.images import read_image
from lowpet.study.check import check_study, read_config


def valid_files(dataset):
    validator = Path(sys.executable).with_name("bids-validator-deno")
    verdict = subprocess.run([validator, "--json", dataset], capture_output=True, text=True)
    found = json.loads(verdict.stdout)
    assert [issue for issue in found["issues"]["issues"] if issue["severity"] == "error"] == []
    assert verdict.returncode == 0
    return found["summary"]["totalFiles"]


def test_a_study_takes_its_t1_from_bids_and_gives_valid_datasets(tmp_path, head, monkeypatch):
    quick, row = {"iterations": 1, "subsets": 2}, measure(tmp_path, "sub-01_ses-b", head, 0, 5e5)
    (anatomy := tmp_path / "data/sub-01/ses-b/anat").mkdir(parents=True)
    (tmp_path / "data/dataset_description.json").write_text("{}")
    (tmp_path / row.pop("mr")).rename(anatomy / "sub-01_ses-b_T1w.nii")
    measured, reconstructions = {"voxel_mm": 6, "register_mr": False}, {"plain": quick, "psf": {"method": "fbp"}}
    configure(
        tmp_path,
        bids="data",
        raw_bids={
            "TracerName": "FDG",
            "ModeOfAdministration": "bolus",
            "TimeZero": "00:00:00",
            "NonlinearGradientCorrection": True,
        },
        measured=measured,
        reconstructions=reconstructions,
        methods={"my_nlm": {"method": "nlm", "omega": 1}},
    )
    list_scans(tmp_path, row | {"frames": "2x2"})
    run(tmp_path, "--until", "derivative", "raw_dataset")
    made = tmp_path / "results/bids/sub-01/ses-b/pet"
    assert read_image(made / "sub-01_ses-b_desc-mynlm_pet.nii.gz").facts["Denoising"]["uses_mr"]
    assert read_image(made / "sub-01_ses-b_rec-frames_desc-plain_pet.nii.gz", series=True).data.shape[3] == 2
    monkeypatch.setenv("DENO_NO_UPDATE_CHECK", "1")
    assert valid_files(tmp_path / "results/bids") == 14 and valid_files(tmp_path / "results/rawdata") == 6

    # The raw dataset as a study of its own, without listmode.
    configure(other := tmp_path / "other", bids="../results/rawdata", methods={"gaussian": {"fwhm_mm": 9}})
    (tmp_path / "results/rawdata/sub-01/ses-b/anat").rename(tmp_path / "not needed")
    run(other)
    source = read_image(tmp_path / "results/rawdata/sub-01/ses-b/pet/sub-01_ses-b_pet.nii.gz", series=True)
    smooth = read_image(other / "results/bids/sub-01/ses-b/pet/sub-01_ses-b_desc-gaussian_pet.nii.gz", series=True)
    assert smooth.data.shape[3] == 2 and smooth.facts["TracerName"] == "FDG" and smooth.data.max() < source.data.max()
    assert smooth.data.sum() == pytest.approx(source.data.sum(), rel=0.02)
    assert "not corrected for" in (other / "results/report.html").read_text()

    monkeypatch.chdir(tmp_path)
    (blood := tmp_path / "results/rawdata/sub-01/ses-b/pet/sub-01_ses-b_recording-manual_blood.tsv").touch()
    with pytest.raises(InputError, match=r"a run would delete .*blood\.tsv"):
        check_study(read_config(Path("config/config.yaml")))
    blood.unlink()
    (anatomy / "sub-01_ses-b_run-2_T1w.nii.gz").touch()
    for subject, message in (("01", "several T1"), ("02", "has no sub-02")):
        list_scans(tmp_path, row | {"subject": subject})
        with pytest.raises(InputError, match=message):
            check_study(read_config(Path("config/config.yaml")))
