"""The commands and settings that the manual shows work as written."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import PROMPT, addresses, lowpet, points_from, save, timed, write_norm, write_scan
from studies import COMMAND, write_lecture_models

from lowpet import Image
from lowpet.formats.images import read_image
from lowpet.image.resample import rescale
from lowpet.io.models import write_model
from lowpet.methods._denoiser import Model
from lowpet.methods.denoising.gaussian import Gaussian
from lowpet.methods.reconstruction.fbsem import Fbsem
from lowpet.runtime.shipped import ROOT
from lowpet.study.check import check_study

PAGES = [ROOT / "README.md", ROOT / "config/README.md", ROOT / "resources/README.md", *sorted(ROOT.glob("docs/*.md"))]
# Added to a command that has the first text, to keep it quick.
QUICKER = {
    "recon ": "--voxel-mm 5",
    "recon scan.l.hdr --norm norm.n.hdr --mu mu.nii.gz -": "--no-scatter",
    "mapem-bowsher": "--iterations 1 --set beta=1",
    "simulate ": "--counts 200k --scanner rings=16 --scanner crystals=120 --scanner ring_pitch_mm=12",
    "convert ": "--stop 20",
}


def blocks(language):
    return [text for page in PAGES for text in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


LINES = list(dict.fromkeys(line for text in blocks("sh") for line in text.splitlines()))
ON_FILES = [line for line in LINES if re.match("lowpet (?!init|check|run)", line)]


@pytest.fixture(scope="module")
def files(tmp_path_factory, head):
    """A 20-minute scan, as the mMR's files and as PETSIRD, with its images and a small model."""
    folder, rng = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)
    write_scan(folder, timed(addresses(points_from(head.pet, 1e7, rng), rng) + PROMPT, 1200))
    write_norm(folder)
    noisy = head.pet.with_data(head.pet.data * rng.gamma(6, 1 / 6, head.pet.shape))
    air = head.mu.with_data(head.mu.data / 4)  # the scan has no attenuation
    for name, image in {"t1": head.t1, "mu": air, "activity": head.pet, "pet": noisy}.items():
        save(folder / f"{name}.nii.gz", image.data, image.affine)
    method = Fbsem(iterations=1, subsets=2, start_iterations=1, width=2, depth=2)
    weights = {name: values.numpy() for name, values in method.build().state_dict().items()}
    write_model(Model(method, True, weights), folder / "fbsem.safetensors")
    options = "--scanner", "timing_ps=400", *QUICKER["simulate "].split()
    lowpet("simulate", folder / "activity.nii.gz", *options, "-o", folder / "scan.petsird")
    return folder


@pytest.mark.parametrize("line", ON_FILES)
def test_a_command(files, tmp_path, monkeypatch, head, line):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "copy"))
    words = shlex.split(line)[1:]
    if output := "-o" in words and Path(words[-1]):
        output.unlink(missing_ok=True)
    printed = lowpet(*words, *(word for text, more in QUICKER.items() if text in line for word in more.split()))
    if not output or output.suffix == ".petsird":
        assert re.search(r"prompts +[1-9]", lowpet("info", output) if output else printed)
        return
    image, truth = read_image(output, series=True).mean_frame(), head.t1 if words[0] == "register" else head.pet
    assert np.linalg.norm(middle_mm(image) - middle_mm(truth)) < 10


def middle_mm(image: Image):
    coarse = rescale(image, 12.0)
    return coarse.world_mm(np.argwhere(coarse.data > 0.4 * np.quantile(coarse.data, 0.99)).mean(axis=0))


def test_the_study_commands_plan_their_jobs(tmp_path, monkeypatch):
    """Other tests run studies to their end, on SLURM too."""
    monkeypatch.chdir(tmp_path)
    assert "lowpet init my-study && cd my-study" in LINES and "lowpet check" in LINES
    lowpet("init", "my-study")
    monkeypatch.chdir("my-study")
    assert "No problems" in lowpet("check")
    for line in (line for line in LINES if line.startswith("lowpet run")):
        options = [*shlex.split(line)[2:], *["--dry-run"] * ("--unlock" not in line)]
        result = subprocess.run([*COMMAND, *options], capture_output=True, text=True)
        assert result.returncode == 0 and re.search("Unlocked|^report ", result.stdout + result.stderr, re.M), line


@pytest.mark.parametrize("line", [line for line in LINES if line.startswith("snakemake")])
def test_a_study_of_the_checkout_is_planned(line, tmp_path):
    for name in ("Snakefile", "workflow", "config", "profiles"):
        (tmp_path / name).symlink_to(ROOT / name)
    size, job = ["--config", "size=quick"], "train"
    if "unfamiliar" in line:
        write_lecture_models(tmp_path)
        size, job = [], "trial"
    command = [sys.executable, "-m", *shlex.split(line), *size, "--dry-run", "--quiet", "rules"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0 and re.search(f"^{job} ", result.stdout + result.stderr, re.M), result.stderr


@pytest.mark.parametrize("text", blocks("yaml"))
def test_settings_are_valid(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model(Gaussian().untrained(), Path("models/micronet.safetensors"))
    Path("mine.py").write_text(next(each for each in blocks("python") if "class Median" in each))
    values = yaml.safe_load(text)
    plan = check_study(values | {"phantoms": values.get("phantoms", {}) | {"test": 1}})
    assert plan.labels("phantom-test-1", plan.config.phantoms.counts[0])
