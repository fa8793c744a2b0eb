"""BIDS in and out, and DICOM out."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
from helpers import lowpet, refused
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


def test_a_denoised_series_goes_back_to_dicom_as_derived(data, tmp_path):
    source, out = data / "pet-t1-sarcoma/pet_dicom", ("--set", "fwhm_mm=8", "-o", tmp_path / "o.nii")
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
