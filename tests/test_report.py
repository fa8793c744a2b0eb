"""A small study of the thesis's kind, from downloading its heads to its report in a browser."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import need
from helpers import load
from playwright.sync_api import sync_playwright
from studies import configure, run, served

TITLE = '<script>alert(1)</script> "Ünï" & {{ 1 }} $x^$'
CONFIG = {
    "title": TITLE,
    "results": "results/own",
    "shared": "results/shared",
    "images": "examples",
    "robustness": True,
    "phantoms": {"anatomy": "synthseg", "train": 1, "test": 2, "counts": "3M", "noise_free_iterations": 3},
    "reconstructions": {"plain": {"iterations": 2, "subsets": 4, "keep": [1, 2]}, "psf": {"method": "fbp"}},
    "defaults": {"trained_at": "noise-free", "steps": 10, "conserve_mm": 0},
    "methods": {
        "cnn-1": {},
        "smooth": {"method": "gaussian", "fwhm_mm": 5, "levels": "3M"},
        "smoothing": {"method": "gaussian", "fwhm_mm": [5, 12], "levels": "3M"},
        "rate": {"method": "cnn-1", "learning_rate": [0.1], "levels": "3M"},
    },
}


@pytest.fixture(scope="module")
def study(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("report")
    environment = {"XDG_CACHE_HOME": str(folder / "cache")}
    with served(lambda path: (data / "heads" / path.lstrip("/")).read_bytes()) as (address, asked):
        configure(folder, heads=address, **CONFIG)
        run(folder, environment=environment)
        assert "Nothing to be done" in run(folder, environment=environment)
    assert sorted(asked) == [f"/training_seg_{number:02}.nii.gz" for number in (1, 10, 11, 12)]
    run(folder, "--report", "snakemake.html", environment=environment)
    return folder


@pytest.fixture(scope="module")
def page(study):
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=need(shutil.which("chromium"), "chromium"), args=quiet)
        tab, trouble = browser.new_page(), []
        for event in ("pageerror", "dialog", "requestfailed"):
            tab.on(event, lambda what: trouble.append(what))
        tab.on("request", lambda request: request.url.startswith("data:") or trouble.append(request.url))
        tab.set_content((study / "results/own/report.html").read_text("utf-8"))
        yield tab
        assert not trouble


def test_a_trial_scores_what_the_saved_image_shows(study):
    metrics, sweeps = (pd.read_csv(study / f"results/own/{name}.csv") for name in ("metrics", "sweeps"))
    errors = pd.concat([metrics, sweeps]).query("region == 'brain' and level == '3M' and subject == 'phantom-test-1'")
    errors = errors.set_index(errors.setting.fillna(errors.method)).nrmse_percent
    assert errors["smooth"] == errors["fwhm_mm=5.0"] != errors["fwhm_mm=12.0"]
    assert errors["iteration=2"] == errors["plain"] != errors["iteration=1"]
    assert [path.name for path in (study / "results/own/images").iterdir()] == ["phantom-test-1"]
    truth, regions = (
        load(study / f"results/shared/subjects/phantom-test-1/{name}.nii.gz")[0] for name in ("truth", "regions")
    )
    images = [load(study / f"results/own/images/phantom-test-1/3M/{n}/cnn-1.nii.gz")[0] for n in (1, 2)]
    row = metrics.query("method == 'cnn-1' and level == '3M' and subject == 'phantom-test-1'").iloc[0]
    assert row.recovery_percent == pytest.approx(
        100 * np.mean(images, 0)[regions > 0].mean() / truth[regions > 0].mean(), abs=0.01
    )


def test_fbp_of_a_noisy_head_has_its_activity(study):
    truth = load(study / "results/shared/subjects/phantom-test-1/truth.nii.gz")[0]
    image = load(study / "results/shared/images/phantom-test-1/3M/1/psf.nii.gz")[0]
    assert image.sum() == pytest.approx(truth.sum(), rel=0.03) and image.min() < 0


def test_only_a_method_that_uses_the_mr_is_misled_by_it(study):
    table = pd.read_csv(study / "results/own/robustness.csv").query("region == 'brain' and level == '3M'")
    changes = table[table.condition == "as given"].groupby("method").mr_lesion_percent.mean()
    assert changes["smooth"] == 0 < changes["cnn-1"] and set(table.condition) == {"as given", "MR 3 mm off"}


def test_the_ranking_is_the_tables(study, page):
    table = pd.read_csv(study / "results/own/metrics.csv").query("region == 'brain' and level == '3M'")
    errors = table.groupby("method").nrmse_percent.agg(["mean", "sem"]).sort_values("mean")
    rows = [row.split("\t") for row in page.locator(".ranking").first.locator("tbody tr").all_inner_texts()]
    assert [row[1].split()[0] for row in rows] == list(errors.index)
    shown = [[float(number) for number in row[2].split("±")] for row in rows]
    np.testing.assert_allclose(shown, errors * [1, 12.706], atol=0.06)


def test_the_slider_and_the_choices_change_every_panel(page):
    def pictures():
        page.wait_for_function("shown.every((each) => each.picture.complete)")
        page.wait_for_timeout(100)
        return page.eval_on_selector_all("#panels canvas", "all => all.map((canvas) => canvas.toDataURL())")

    assert page.locator("#panels figcaption").all_inner_texts() == [
        "MR",
        "reference",
        "plain",
        "psf",
        "cnn-1",
        "smooth",
    ]
    first, height = pictures(), page.inner_text("#height")
    page.locator("#slice").press("ArrowLeft")
    lower = pictures()
    assert len(set(first + lower)) == 12 and float(page.inner_text("#height")[:-3]) < float(height[:-3])
    for kind in ("error", "bias", "deviation"):
        page.select_option("#kind", kind)
        assert [a == b for a, b in zip(pictures(), lower, strict=True)] == [True] * 2 + [False] * 4
    page.select_option("#view", index=1)
    assert page.locator("#kind option").all_inner_texts() == ["image", "error"]


def test_the_page_is_whole_and_users_text_stays_text(study, page):
    assert page.inner_text("h1") == TITLE == page.title()
    assert page.eval_on_selector_all("img", "all => all.length > 6 && all.every((image) => image.naturalWidth > 0)")
    assert re.search(r"3,000,000\s+26\.0\s+37\.8", page.inner_text("#scan-table"))
    assert "SynthSeg" in page.inner_text("#paragraph") and "Defrise" in page.inner_text("#sources")
    assert "127.0.0.1" not in page.content() and str(study) not in page.content()
    assert "report.html" in (study / "snakemake.html").read_text("utf-8")
