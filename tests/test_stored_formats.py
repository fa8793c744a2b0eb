"""Files that version 0.1.0 wrote must open, and mean the same, in every later version. Do not remake them."""

from pathlib import Path

import numpy as np
import pytest

from lowpet.denoising import denoise
from lowpet.device import CPU
from lowpet.io.acquisitions import read_acquisition
from lowpet.io.images import read_image
from lowpet.io.models import read_model
from lowpet.methods.em import Mlem
from lowpet.study.check import check_study, read_config

STORED = Path(__file__).with_name("format-1")


def test_counts_and_images():
    stored = read_image(STORED / "small.nii.gz")
    image = Mlem(iterations=5).run(read_acquisition(STORED / "small.counts"), CPU)[0]
    assert image.same_grid(stored) and stored.facts["ReconMethodName"] == "mlem"
    np.testing.assert_allclose(image.data, stored.data, atol=0.01)


@pytest.mark.parametrize("name", ["nlm", "micronet"])
def test_models(name):
    image = read_image(STORED / "small.nii.gz")
    denoised = denoise([image], image, read_model(STORED / f"{name}.safetensors"), CPU)
    np.testing.assert_allclose(denoised.data, read_image(STORED / f"{name}.nii.gz").data, atol=0.05)


def test_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan = check_study(read_config(STORED / "config.yaml"))
    assert plan.scored == ["phantom-test-1"] and plan.denoisers["micronet"].spec["steps"] == 600
