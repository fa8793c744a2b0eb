"""`lowpet convert` on images, and `lowpet recon` to DICOM and back."""

import json

import numpy as np
from helpers import PROMPT, addresses, ball, centred_grid, load, lowpet, refused, save, timed, write_norm, write_scan

from lowpet import read_image


def test_an_image_in_any_concentration_becomes_bq_per_ml_or_suv(tmp_path):
    values, out = np.pad(np.full((20, 20, 20), 5.0), 4), tmp_path / "out.nii"
    values[0, 0, 0] = np.nan
    pet = save(tmp_path / "pet.nii", values, centred_grid(values.shape, 4.0)[0])
    facts = {"Units": "kBq/mL", "TracerRadionuclide": "F18", "InjectionStart": -6586.2, "ScanStart": 0}
    facts |= {"InjectedRadioactivity": 200, "InjectedRadioactivityUnits": "MBq", "ImageDecayCorrected": True}
    pet.with_suffix(".json").write_text(json.dumps(facts | {"ImageDecayCorrectionTime": 0, "PatientName": "Quill"}))
    lowpet("convert", pet, "-o", out)
    np.testing.assert_allclose(load(out)[0], 1000 * values)
    assert "Quill" not in out.with_suffix(".json").read_text()
    lowpet("convert", pet, "--suv", "--weight-kg", 80, "-o", out)
    np.testing.assert_allclose(load(out)[0], values * 1000 * 80_000 / 1e8, rtol=1e-5)
    for options, message in {
        ("--suv", "-o", out): "weight",
        ("--suv", "--weight-kg", 80_000, "-o", out): "check its unit",
        ("--start", 3, "-o", out): "is for listmode",
        ("--suv", "-o", tmp_path / "out.petsird"): "are for images",
        ("-o", tmp_path / "pet.nii.gz"): "would overwrite",
    }.items():
        assert message in refused("convert", pet, *options)


def test_a_reconstructions_dicom_series_gives_its_suv(tmp_path):
    rng, (affine, where) = np.random.default_rng(0), centred_grid((12, 12, 12), 4.0)
    scan = write_scan(tmp_path, timed(addresses(ball((20, -10, 5), 25, 300_000, rng), rng) + PROMPT, 2))
    speck = save(tmp_path / "mu.nii", 0.096 * (np.linalg.norm(where - 14, axis=0) < 5), affine)
    options = "--norm", write_norm(tmp_path), "--mu", speck, "--trust-mu", "--voxel-mm", 8
    assert "needs --dicom" in refused("recon", scan, "--dicom-like", tmp_path, "-o", tmp_path / "o.nii")
    options = scan, *options, "--iterations", 1, "--suv", "--weight-kg", 70, "--dose-mbq", 20
    lowpet("recon", *options, "--dicom", tmp_path / "series", "-o", tmp_path / "suv.nii")
    lowpet("convert", tmp_path / "series", "--suv", "-o", tmp_path / "back.nii")
    ours, back = (read_image(tmp_path / name).reoriented() for name in ("suv.nii", "back.nii"))
    np.testing.assert_allclose(back.data, ours.data, atol=1e-3 * ours.data.max())
    assert back.same_grid(ours) and "aml" in back.facts["ReconMethodName"]
    assert "exists" in refused("recon", *options, "--dicom", tmp_path / "series", "-o", tmp_path / "o.nii")
