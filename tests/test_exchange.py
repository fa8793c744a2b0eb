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


def test_a_study_takes_its_t1_from_bids_and_gives_a_valid_derivative(tmp_path, head, monkeypatch):
    quick, row = {"iterations": 1, "subsets": 2}, measure(tmp_path, "sub-01_ses-b", head, 0, 5e5)
    (anatomy := tmp_path / "data/sub-01/ses-b/anat").mkdir(parents=True)
    (tmp_path / "data/dataset_description.json").write_text("{}")
    (tmp_path / row.pop("mr")).rename(anatomy / "sub-01_ses-b_T1w.nii")
    measured, reconstructions = {"voxel_mm": 6, "register_mr": False}, {"plain": quick, "psf": {"method": "fbp"}}
    configure(
        tmp_path,
        bids="data",
        measured=measured,
        reconstructions=reconstructions,
        methods={"my_nlm": {"method": "nlm", "omega": 1}},
    )
    list_scans(tmp_path, row | {"frames": "2x2"})
    run(tmp_path, "--until", "derivative")
    made = tmp_path / "results/bids/sub-01/ses-b/pet"
    assert read_image(made / "sub-01_ses-b_desc-mynlm_pet.nii.gz").facts["Denoising"]["uses_mr"]
    assert read_image(made / "sub-01_ses-b_rec-frames_desc-plain_pet.nii.gz", series=True).data.shape[3] == 2
    monkeypatch.setenv("DENO_NO_UPDATE_CHECK", "1")
    validator = Path(sys.executable).with_name("bids-validator-deno")
    verdict = subprocess.run([validator, "--json", tmp_path / "results/bids"], capture_output=True, text=True)
    found = json.loads(verdict.stdout)
    assert [issue for issue in found["issues"]["issues"] if issue["severity"] == "error"] == []
    assert verdict.returncode == 0 and found["summary"]["totalFiles"] == 14

    monkeypatch.chdir(tmp_path)
    (anatomy / "sub-01_ses-b_run-2_T1w.nii.gz").touch()
    for subject, message in (("01", "several T1"), ("02", "has no sub-02")):
        list_scans(tmp_path, row | {"subject": subject})
        with pytest.raises(InputError, match=message):
            check_study(read_config(Path("config/config.yaml")))
