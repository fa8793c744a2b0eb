"""Files that a release wrote must open, and mean the same, in every later version. Do not remake them."""

import json
from pathlib import Path

import numpy as np
import pytest

from lowpet import reconstruct
from lowpet.formats.images import read_image
from lowpet.io.acquisitions import read_acquisition
from lowpet.io.models import read_model
from lowpet.io.outputs import read_table
from lowpet.methods import make_method
from lowpet.methods._base import Method
from lowpet.methods._denoising import run_denoiser
from lowpet.methods.reconstruction.em import Mlem
from lowpet.runtime.device import CPU
from lowpet.study.check import check_study, read_config

STORED = Path(__file__).with_name("format-1")
RELEASE_2 = Path(__file__).with_name("release-0.2.0")


def test_counts_and_images():
    stored = read_image(STORED / "small.nii.gz")
    image = Mlem(iterations=5).run(read_acquisition(STORED / "small.counts"), CPU)[0]
    assert image.same_grid(stored) and stored.facts["ReconMethodName"] == "mlem"
    np.testing.assert_allclose(image.data, stored.data, atol=0.01)


@pytest.mark.parametrize("name", ["nlm", "micronet"])
def test_models(name):
    image = read_image(STORED / "small.nii.gz")
    denoised = run_denoiser([image], image, read_model(STORED / f"{name}.safetensors"), CPU, guard=False)
    np.testing.assert_allclose(denoised.data, read_image(STORED / f"{name}.nii.gz").data, atol=0.05)


def test_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan = check_study(read_config(STORED / "config.yaml"))
    assert plan.scored == ["phantom-test-1"] and plan.compared["micronet"].spec["steps"] == 600


def test_counts_with_events_and_time_of_flight():
    stored, scan = read_image(RELEASE_2 / "events.nii.gz"), read_acquisition(RELEASE_2 / "events.counts")
    assert len(scan.events) == 10_578 and scan.norm.timing.resolution_ps == 200 and scan.mu and scan.scatter
    image = Mlem(iterations=5).run(scan, CPU)[0]
    assert image.same_grid(stored)
    np.testing.assert_allclose(image.data, stored.data, atol=1e-4 * stored.data.max())


def test_a_fine_tuned_keepnet():
    """The weights that it started from give an image that is 12 % away."""
    pet, mr, stored = (read_image(RELEASE_2 / f"{name}.nii.gz") for name in ("pet", "mr", "keepnet"))
    model = read_model(RELEASE_2 / "keepnet.safetensors")
    assert model.method.weights == "fine-tuned" and model.training["steps"] == 6 and len(model.subjects) == 10
    assert np.abs(run_denoiser([pet], mr, model, CPU).data - stored.data).mean() < 0.01 * stored.data.mean()


def test_a_metrics_table():
    table = read_table(RELEASE_2 / "metrics.csv").set_index(["method", "region"])
    assert table.shape == (15, 26) and set(table.format) == {1}
    assert table.nrmse_percent["plain", "brain"] == 41.018 and table.training_steps["tuned", "brain"] == 6


def test_a_studys_config_gives_every_setting_that_it_gave(tmp_path, monkeypatch):
    def holds(now, then):
        return all(holds(now[key], value) for key, value in then.items()) if isinstance(then, dict) else now == then

    monkeypatch.chdir(tmp_path)
    plan = check_study(read_config(RELEASE_2 / "config.yaml"))
    then = json.loads((RELEASE_2 / "settings.json").read_text())
    assert then["methods"]["bowsher"].pop("input") == "plain"  # it gave only the level, which the method now finds
    assert holds(json.loads(json.dumps(plan.resolved_config())), then)


@pytest.mark.parametrize(
    "spec",
    [
        {"method": "fbp", "iterations": 1, "psf_mm": 0.0},
        {"method": "fbsem", "input": "plain", "conserve_mm": 0.0, "psf_mm": 4.5},
        {"method": "deeppet", "input": "psf", "conserve_mm": 0.0, "psf_mm": 0.0},
    ],
)
def test_settings_that_are_gone_are_still_read(spec):
    assert make_method(Method, spec).spec().get("psf_mm") == (spec["psf_mm"] or None)


@pytest.mark.parametrize("name", ["fbsem", "ict-net", "fastpet", "mapem-bowsher"])
def test_a_reconstructions_model(name):
    """0.2.0 took the level of the uptake from another image, so the two agree closely and not to rounding."""
    model, stored = read_model(RELEASE_2 / f"{name}.safetensors"), read_image(RELEASE_2 / f"{name}.nii.gz")
    mr = RELEASE_2 / "toy-mr.nii.gz" if model.uses_mr else None
    image = reconstruct(read_acquisition(RELEASE_2 / "toy.counts"), model=model, mr=mr, device=CPU)
    inside = read_image(RELEASE_2 / "toy-mr.nii.gz").data > 0
    inside[..., :6] = inside[..., -6:] = False  # networks now leave the scanner's ends to EM
    assert np.abs(image.data - stored.data)[inside].mean() < 0.01 * stored.data[inside].mean()
