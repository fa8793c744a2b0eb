"""The public functions, the library page's examples, and users' own methods in every interface."""

import json
import re
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from helpers import PROMPT, addresses, load, points_from, refused, save, timed, write_norm, write_scan
from helpers import lowpet as command
from PIL import Image as Pictures
from studies import configure, list_scans, run
from toys import AFFINE, TEST, scanned

import lowpet
from lowpet.methods import all_methods
from lowpet.runtime.shipped import ROOT

PAGE = (ROOT / "docs/library.md").read_text()
WHOLE_WAY, OWN_ALGORITHM, PROJECTOR, PLUGIN = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, head):
    """A head in air, which moves by 6 mm after 300 s."""
    folder, rng, movement = tmp_path_factory.mktemp("library"), np.random.default_rng(0), np.eye(4)
    movement[0, 3] = 6
    parts = [addresses(points_from(pet, 2.5e6, rng), rng)[:800_000] for pet in (head.pet, head.pet.moved(movement))]
    write_scan(folder, timed(np.concatenate(parts) + PROMPT, 600))
    write_norm(folder)
    save(folder / "t1.nii.gz", head.t1.data, head.t1.affine)
    (folder / "mine.py").write_text(PLUGIN)
    return folder


def run_example(text):
    """On larger voxels, and without the mu-map, since the scan has no attenuation."""
    assert 'mu="mu.nii.gz"' in text or text is PROJECTOR
    exec(text.replace('mu="mu.nii.gz"', "voxel_mm=5"), names := {})
    return names


def test_from_a_scan_to_a_denoised_image_in_ten_lines(folder, head, monkeypatch):
    monkeypatch.chdir(folder)
    names = run_example(WHOLE_WAY)
    clean, pet = lowpet.read_image("clean.nii.gz"), names["pet"]
    assert (
        len(WHOLE_WAY.splitlines()) <= 10 and clean.same_grid(pet) and clean.facts["Denoising"]["method"] == "keepnet"
    )
    assert clean.data.sum() == pytest.approx(pet.data.sum(), rel=0.03) and clean.data.std() < pet.data.std()
    assert np.abs(np.array(names["t1"].facts["MovingToFixedRAS"])[:3, 3] - (3, 0, 0)).max() < 2
    picture = np.array(Pictures.open(BytesIO(clean._repr_png_())))
    assert picture.shape[1] > 2 * picture.shape[0] and picture.min() == 0 and picture[0, 0] == 255


def test_ones_own_algorithm_in_twenty_lines_is_osem(folder, monkeypatch):
    monkeypatch.chdir(folder)
    expected = lowpet.reconstruct(run_example(OWN_ALGORITHM)["data"], "osem", iterations=2, subsets=7, device="cpu")
    assert len(OWN_ALGORITHM.splitlines()) <= 20
    np.testing.assert_allclose(lowpet.read_image("mine.nii.gz").data, expected.data, atol=1e-3 * expected.data.max())


def test_the_projector_gives_lengths():
    assert run_example(PROJECTOR)["sinogram"][0, :, 63].max() == pytest.approx(128 * 2.08626, rel=1e-3)


def test_the_model_returns_the_kind_that_it_is_given():
    model = scanned(0).counts().model(psf_mm=3)
    image = np.random.default_rng(0).random(model.image_shape)
    for call, given in ((model.forward, image), (model.expected, image), (model.adjoint, scanned(0).counts().counts)):
        array, tensor = call(given), call(torch.from_numpy(given))
        assert isinstance(array, np.ndarray) and array.dtype == np.float32
        np.testing.assert_allclose(array, tensor.numpy(), rtol=1e-5)
        with pytest.raises(lowpet.InputError, match="last three axes must be"):
            call(given[1:])


def test_every_form_of_an_image_gives_the_same_result(tmp_path):
    data, path = TEST.inputs.pets[0].data, tmp_path / "pet.nii"
    forms = save(path, data, AFFINE), str(path), nib.load(path), lowpet.Image(data, AFFINE), data, torch.tensor(data)
    first, *others = (lowpet.denoise(each, "gaussian", fwhm_mm=5, voxel_mm=2.08626) for each in forms)
    assert all(each.same_grid(first) and np.allclose(each.data, first.data, atol=0.01) for each in others)
    assert first.data.std() < data.std()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lowpet.read_image("x.nii"), "no such file"),
        (lambda: lowpet.open_scan(None), "give a file's name"),
        (lambda: lowpet.reconstruct("scan.l.hdr"), "what open_scan"),
        (lambda: lowpet.reconstruct(scanned(0).counts(), frames="2x1"), "need the whole scan"),
        (lambda: lowpet.reconstruct(scanned(0).counts(), iteratons=2), "did you mean 'iterations'"),
        (lambda: lowpet.reconstruct(scanned(0).counts(), device="gpu"), "choose from auto, cpu, cuda"),
        (lambda: lowpet.reconstruct(scanned(0).counts(), "gaussian"), "works on images"),
        (lambda: lowpet.denoise(np.ones((4, 4, 4))), "give voxel_mm"),
    ],
)
def test_a_wrong_call_gets_a_message(call, message):
    with pytest.raises(lowpet.InputError, match=message):
        call()


def test_the_post_filter_is_a_gaussian():
    plain, smooth = (lowpet.reconstruct(scanned(0).counts(), "osem", iterations=2, fwhm_mm=mm) for mm in (0, 6))
    expected, brain = lowpet.denoise(plain, "gaussian", fwhm_mm=6).data, scanned(0).brain
    np.testing.assert_allclose(smooth.data[brain], expected[brain], atol=0.01 * expected.max())
    assert (smooth.facts["ReconFilterType"], smooth.facts["ReconFilterSize"]) == ("Gaussian", 6)


def test_each_frame_has_its_own_strength_and_warnings(folder):
    scan = lowpet.open_scan(folder / "scan.l.hdr", voxel_mm=10)
    facts = lowpet.reconstruct(scan, "mapem-quadratic", iterations=1, subsets=2, frames="0-5, 100-700").facts
    few, many = (chosen["beta"] for chosen in facts["ReconChosen"])
    settings = dict(zip(facts["ReconMethodParameterLabels"], facts["ReconMethodParameterValues"], strict=True))
    assert few != many and settings["beta"] is None and settings["subsets"] == 2 and facts["FrameDuration"] == [5, 500]
    for start in (
        "frame 2: the centre of mass moved",
        "the time window from 100 s to 700 s ends with",
        "not corrected",
    ):
        assert sum(text.startswith(start) for text in facts["Warnings"]) == 1


def test_every_method_says_what_it_is_for_and_what_its_settings_mean():
    listing = command("methods")
    assert listing.startswith("Recommended") and listing.index("keepnet") < listing.index("mlem")
    for name, kind in all_methods().items():
        summary = kind.description().partition("\n")[0]
        assert 15 < len(summary) <= 70 and summary.endswith(".") and f"{name:21}{summary}" in listing, name
        for key in kind.model_fields:
            assert re.fullmatch(r"[A-Z](\S* ){3}.*\.", kind.about_setting(key), re.DOTALL), (name, key)
    assert "neighbours = 8\n      Each voxel is smoothed with" in command("methods", "MAPEM-bowsher")
    assert "choose from" in refused("methods", "magic")


def test_an_installed_package_adds_a_method_and_a_taken_name_is_refused(tmp_path):
    (info := tmp_path / "mine-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[lowpet.methods]\nmine = mine\n")
    (tmp_path / "mine.py").write_text(PLUGIN)
    program = [sys.executable, "-c", "import lowpet.cli; lowpet.cli.main()", "methods", "median"]
    assert "Removes spikes" in subprocess.check_output(program, cwd=tmp_path, text=True)
    (tmp_path / "other.py").write_text(PLUGIN.replace('"median"', '"gaussian"'))
    assert "'gaussian' is taken" in refused("methods", "--plugin", tmp_path / "other.py")
    assert "no such Python file" in refused("methods", "--plugin", tmp_path / "gone.py")


def test_a_study_runs_ones_own_methods_and_frames_a_guided_one_as_the_command_does(folder):
    values = yaml.safe_load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    guided = {"beta": 1, "iterations": 2, "subsets": 2}
    values["methods"] |= {"mapem-bowsher": guided | {"keep": [1]}}
    values["methods"]["tikhonov"]["subsets"] = 2
    measured = {"voxel_mm": 8, "realign_to": 1, "register_mr": False, "levels": "20%", "realisations": 1}
    quick = {name: {"iterations": 1, "subsets": 2} for name in ("plain", "psf")}
    configure(folder, **values, measured=measured, reconstructions=quick, shared="common", device="cpu")
    row = {"subject": "s", "listmode": "scan.l.hdr", "mr": "t1.nii.gz", "frames": "2x300", "split": "test"}
    list_scans(folder, row)
    made = "results/images/s/{}/1/mapem-bowsher{}.nii.gz"
    run(folder, "results/metrics.csv", made.format("realigned", ""), made.format("full", ".iterates"))
    errors = pd.read_csv(folder / "results/metrics.csv").set_index("method").nrmse_percent
    assert set(errors.index) == {"plain", "psf", "median", "tikhonov", "mapem-bowsher"} and errors.max() < 100

    options = [word for key, value in guided.items() for word in ("--set", f"{key}={value}")]
    options += ["--method", "mapem-bowsher", "--mr", folder / "common/subjects/s/mr.nii.gz", "--voxel-mm", 8]
    options += ["--no-register", "--device", "cpu", "-o", folder / "out.nii.gz"]
    for more, ours, theirs in (
        (("--frames", "2x300", "--realign-to", 1), "out_sum", made.format("realigned", "")),
        (("--keep", 1), "out_iterates", made.format("full", ".iterates")),
    ):
        command("recon", folder / "scan.l.hdr", *options, *more)
        found, expected = load(folder / f"{ours}.nii.gz")[0], load(folder / theirs)[0]
        np.testing.assert_allclose(found, expected, atol=5e-3 * expected.max())  # threads round differently
    series = json.loads(Path(folder, made.format("frames", "")).with_suffix("").with_suffix(".json").read_bytes())
    assert np.array(series["FrameToReferenceRAS"])[1, 0, 3] == pytest.approx(-6, abs=1.5)
