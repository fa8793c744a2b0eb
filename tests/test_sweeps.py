"""Sizes, sweeps and the shipped studies' plans."""

import re
from pathlib import Path

import pytest
from helpers import PROMPT, timed, write_scan
from studies import configure, run

from lowpet import InputError
from lowpet.runtime.shipped import ROOT
from lowpet.study.check import check_study, read_config

STUDIES = "micronets", "nullspace", "comparison"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planned(methods, **values):
    return check_study({"phantoms": {"test": 2, "counts": ["3M", "30M"]}, "methods": methods} | values)


def shipped(name, **typed):
    return check_study(read_config(ROOT / f"config/studies/{name}.yaml"), typed)


def test_a_list_is_a_sweep_that_is_scored_but_saves_no_images():
    plan = planned({"rate": {"method": "micronet", "learning_rate": ["1e-3", 0.1], "depth": [2], "levels": "3e6"}})
    assert list(plan.compared) == ["rate-0p001-2", "rate-0p1-2"]
    assert plan.compared["rate-0p001-2"].swept == {"learning_rate": 0.001, "depth": 2}
    assert plan.test_subjects == {("3M", label): plan.scored for label in plan.compared}
    assert plan.labels("phantom-test-1", "3M") == ["plain", "psf"]


def test_defaults_reach_the_methods_that_take_them():
    plan = planned({"gaussian": {}, "cnn-1": {}, "cnn-2": {"steps": 5}}, defaults={"steps": 7, "target": "full-count"})
    assert [entry.spec.get("steps") for entry in plan.compared.values()] == [None, 7, 5]
    assert plan.target("phantom-train-1", "gaussian") == "full-count"


def test_the_command_line_comes_before_the_size_and_that_before_the_rest():
    plan = shipped("micronets", size="Quick", phantoms={"test": 3}, results="here")
    assert (plan.config.phantoms.test, plan.config.results, plan.config.shared) == (3, "here", "results/quick/shared")


@pytest.mark.parametrize(
    ("methods", "values", "message"),
    [
        ({"nlm": {"omega": []}}, {}, "0 combinations"),
        ({"nlm": {"omega": [1, 1.0]}}, {}, "'nlm-1' comes up twice"),
        ({"nlm": {"omega": [1, -1]}}, {}, "omega: found -1"),
        ({"nlm": {"levels": "5M"}}, {}, "have none of"),
        ({"nlm": {"subjects": 4}}, {}, "has 3 to train on"),
        ({"nlm": {"uncertainty": True}}, {}, "gives none"),
        ({"nullspace": {"trained_at": "noise-free"}}, {}, "no level noise-free"),
        ({"micronet": {"without": "t2"}}, {}, "without: found 't2'"),
        ({"nlm": {}}, {"defaults": {"step": 1}}, "defaults.step: no method"),
        ({"deeppet": {"target": "split"}}, {}, "cannot learn from split counts"),
        ({"fbsem": {"trained_at": "varied"}}, {}, "learns from counts"),
        ({"lpd": {}}, {"phantoms": {"test": 1, "scanner": {}}}, "needs the mMR's sinograms"),
        ({"bcd-net": {"steps": 3}}, {}, "too few"),
        ({"nlm": {}}, {"size": "huge", "sizes": {"quick": {}}}, "'sizes' lists quick"),
    ],
)
def test_mistakes_are_named(methods, values, message):
    with pytest.raises(InputError, match=message):
        planned(methods, **values)


@pytest.mark.parametrize("size", ["quick", "workstation", "published"])
def test_studies_that_share_a_folder_agree_on_what_is_in_it(size):
    made = {}
    for plan in (shipped(name, size=size) for name in [*STUDIES, "reconstruction"]):
        phantoms = plan.config.phantoms.model_dump(
            include={"anatomy", "tracer", "hot_lesions", "cold_lesions", "reduce"}
        )
        recipe = phantoms, plan.config.seed, plan.config.measured.draw, [e.spec for e in plan.reconstructions.values()]
        assert made.setdefault(plan.config.shared, recipe) == recipe
        steps = [entry.spec["steps"] for entry in plan.compared.values() if "steps" in entry.spec]
        assert size == "quick" or "reconstruction" in plan.config.results or min(steps) >= 2000


@pytest.mark.parametrize("name", [*STUDIES, "reconstruction"])
def test_each_study_can_be_planned_on_measured_scans(name, tmp_path):
    for split in ("train", "validation", "test"):
        write_scan(Path(split), timed([PROMPT] * 400_000, 2))
    rows = "".join(f"{split}\t{split}/scan.l.hdr\t{split}\n" for split in ("train", "validation", "test"))
    Path("scans.tsv").write_text("subject\tlistmode\tsplit\n" + rows)
    values = (
        "size=quick",
        "scans=scans.tsv",
        "phantoms={test: 0}",
        "measured={levels: [10%]}",
    )
    options = "--configfile", ROOT / f"config/studies/{name}.yaml", "--config", *values
    planned_jobs = run(tmp_path, "--dry-run", *options, environment={"XDG_CACHE_HOME": str(tmp_path / "cache")})
    assert "/trials/10pct/" in planned_jobs and ("rule phantom:" in planned_jobs) == (name == "nullspace")


def test_learning_from_split_counts_reads_no_truth_and_no_full_count_image(tmp_path):
    methods = {name: {"target": "split"} for name in ("micronet", "fbsem")}
    configure(tmp_path, phantoms={"train": 1, "test": 1, "target": "full-count"}, methods=methods)
    planned_jobs = run(tmp_path, "--dry-run", "--until", "train")
    inputs = "".join(re.findall(r"rule train:\n +input: (.*)", planned_jobs))
    assert all(part in inputs for part in ("30M-a/1/plain", "30M-b/1/psf", "30M/1.counts"))
    assert "truth" not in inputs and "reference" not in planned_jobs
