"""After a change, exactly the jobs that depend on it run. The tests change one study in turn, with real runs."""

import os
import shutil
from copy import deepcopy

import pandas as pd
import pytest
from helpers import load
from studies import configure, jobs_run, list_scans, measure, run

from lowpet.runtime.shipped import ROOT

TEST, SCAN = "phantom-test-1/300k", "s1"
SCORING = {f"score/{TEST}", f"figure/{TEST}", "metrics"}


class Study:
    def __init__(self, folder, head):
        self.folder = folder
        self.config = {
            "device": "cpu",
            "phantoms": {"train": 1, "test": 1, "counts": "300k", "realisations": 1},
            "measured": {"voxel_mm": 6, "register_mr": False},
            "reconstructions": {name: {"iterations": 1, "subsets": 2} for name in ("plain", "psf")},
            "methods": {"nlm": {"width": 3}},
        }
        self.row = measure(folder, SCAN, head, 0, decays=8e5) | {"frames": "0-2"}

    def rerun(self, report=False, **options):
        configure(self.folder, **deepcopy(self.config))
        list_scans(self.folder, self.row)
        self.ran = jobs_run(self.folder, *(() if report else ("--omit-from", "report")), **options)
        return self.ran - {"save_settings", "report"}


@pytest.fixture(scope="module")
def study(tmp_path_factory, head):
    made = Study(tmp_path_factory.mktemp("reruns") / "a study", head)
    made.rerun(report=True)
    return made


def test_the_results_are_there_and_a_second_run_does_nothing(study):
    errors = pd.read_csv(study.folder / "results/metrics.csv").set_index(["method", "region"]).nrmse_percent
    assert len(errors) == 9 and errors["nlm", "brain"] < errors["plain", "brain"]
    series, _, sidecar = load(study.folder / f"results/images/{SCAN}/frames/1/nlm.nii.gz")
    assert series.shape[3] == 1 and sidecar["FrameDuration"] == [2] and sidecar["DenoisingDevice"] == "cpu"
    assert "Nothing to be done" in run(study.folder)


def test_the_nlm_width(study):
    study.config["methods"]["nlm"]["width"] = 5
    denoised = {f"denoise/{level}/1/nlm" for level in (TEST, f"{SCAN}/full", f"{SCAN}/frames")}
    assert study.rerun(report=True) == {"tune/300k/nlm", *denoised, f"figure/{SCAN}/full", *SCORING}
    assert "report" in study.ran


@pytest.mark.parametrize("change", [{"psf_mm": 4.0}, {"iterations": 2, "subsets": 1}], ids=["psf", "swap"])
def test_a_reconstructions_settings(study, change):
    study.config["reconstructions"]["psf"] |= change
    images = {f"reconstruct/{TEST}/1/psf", f"reconstruct/{SCAN}/full/1/psf", f"frames/{SCAN}/frames/1/psf"}
    assert study.rerun() == {*images, f"figure/{SCAN}/full", *SCORING}


def test_frame_times(study):
    study.row["frames"] = "1-3"
    assert study.rerun() == {
        f"{job}/{SCAN}/frames/1/{label}" for job, label in (("frames", "plain"), ("frames", "psf"), ("denoise", "nlm"))
    }


def test_an_input_replaced_by_an_older_file(study):
    os.utime(study.folder / study.row["mr"], (1e9, 1e9))
    denoised = {f"denoise/{SCAN}/{level}/1/nlm" for level in ("full", "frames")}
    assert study.rerun() == {f"register/{SCAN}", *denoised, f"figure/{SCAN}/full"}
    study.row.pop("frames")
    os.utime((study.folder / study.row["listmode"]).with_suffix(""), (1e9, 1e9))  # the data behind the header
    images = {
        f"{job}/{SCAN}/full/1/{label}"
        for job, label in (("reconstruct", "plain"), ("reconstruct", "psf"), ("denoise", "nlm"))
    }
    assert study.rerun() == {f"histogram/{SCAN}/full/1", f"register/{SCAN}", *images, f"figure/{SCAN}/full"}


def test_one_more_method(study):
    study.config["methods"]["smooth"] = {"method": "gaussian", "fwhm_mm": 8}
    denoised = {f"denoise/{level}/1/smooth" for level in (TEST, f"{SCAN}/full")}
    assert study.rerun() == {*denoised, f"figure/{SCAN}/full", *SCORING}


def test_library_code_but_not_comments_or_a_reinstall(study, tmp_path):
    for name in ("src", "workflow", "profiles"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "Snakefile", tmp_path)
    for script in (tmp_path / "workflow/scripts").iterdir():
        script.touch()
    copied, source = {"PYTHONPATH": str(tmp_path / "src")}, tmp_path / "src/lowpet/methods/denoising/gaussian.py"
    source.write_text(source.read_text() + "# A remark.\n")
    assert study.rerun(environment=copied) == set()
    source.write_text(source.read_text().replace("or 0.0", "or 0.01"))
    changed = {f"denoise/{TEST}/1/smooth", f"denoise/{SCAN}/full/1/smooth", f"figure/{SCAN}/full", *SCORING}
    assert study.rerun(environment=copied) == changed
    del study.config["methods"]["smooth"]


def test_one_more_subject_and_realisation(study):
    study.config["phantoms"] |= {"test": 2, "realisations": 2}
    made = {job for job in study.rerun() if job.startswith(("phantom", "simulate", "histogram", "reconstruct"))}
    new = [f"{TEST}/2", "phantom-test-2/300k/1", "phantom-test-2/300k/2"]
    expected = {f"simulate/{name}" for name in new} | {
        f"reconstruct/{name}/{label}" for name in new for label in ("plain", "psf")
    }
    assert made == expected | {
        "phantom/phantom-test-2",
        "simulate/phantom-train-1/300k/2",
        "reconstruct/phantom-train-1/300k/2/plain",
    }


def test_samples_do_not_depend_on_order_or_threads(study, tmp_path):
    configure(tmp_path, **study.config)
    counts = f"results/counts/{TEST}/1.counts"
    run(tmp_path, counts, "--set-threads", "simulate=2", "--cores", "2")
    assert "on 2 threads" in (tmp_path / f"results/logs/simulate/{TEST}/1.log").read_text()
    assert (tmp_path / counts).read_bytes() == (study.folder / counts).read_bytes()


def test_a_scans_realisations_come_from_one_pass_and_more_can_be_added(tmp_path, head):
    def counted(realisations):
        measured = {"levels": "100k", "draw": "bootstrap", "realisations": realisations, "voxel_mm": 6}
        configure(tmp_path, methods={"gaussian": {"fwhm_mm": 5}}, measured=measured)
        list_scans(tmp_path, row)
        files = [f"results/counts/s1/100k/{n + 1}.counts" for n in range(realisations)]
        return jobs_run(tmp_path, *files), [(tmp_path / file).read_bytes() for file in files]

    row = measure(tmp_path, SCAN, head, 0) | {"split": "test"}
    assert counted(1)[0] == {"histogram/s1/100k/1"}
    assert counted(3)[0] == {"histogram/s1/100k/2-3"}
    (tmp_path / "results/counts/s1/100k/2.counts").rename(tmp_path / "from a pass")
    ran, samples = counted(3)
    assert ran == {"histogram/s1/100k/2"} and len(set(samples)) == 3
    assert samples[1] == (tmp_path / "from a pass").read_bytes()


def test_a_run_checks_the_study_first(tmp_path):
    configure(tmp_path, phantom={"test": 1})
    output = run(tmp_path, succeeds=False)
    assert "did you mean 'phantoms'" in output and "Traceback" not in output and not (tmp_path / "results").exists()
