"""A scan's clock, and the dose, time, weight and nuclide behind its SUV."""

from pathlib import Path

import numpy as np
import pytest
from helpers import PROMPT, TIME, addresses, ball, timed, write_norm, write_scan
from hypothesis import given
from hypothesis import strategies as st

import lowpet
from lowpet import Image, InputError
from lowpet.api.scans import read_listmode
from lowpet.corrections.suv import with_plausible_dose
from lowpet.study.check import check_study

EVENTS = np.full(4000, PROMPT)


@pytest.mark.parametrize("late_ms", [6_664_894, (1 << 29) - 700], ids=["late", "wrapping round"])
def test_time_runs_from_the_first_tag(tmp_path, late_ms):
    rng = np.random.default_rng(0)
    words = timed(addresses(ball((20, 0, 0), 25, 100_000, rng), rng) + PROMPT, 2).astype(np.int64)
    late = np.where(words >= TIME, TIME + (words - TIME + late_ms) % (1 << 29), words)
    scans = [
        lowpet.open_scan(write_scan(tmp_path / name, each), voxel_mm=10) for name, each in (("a", words), ("b", late))
    ]
    expected, found = (lowpet.reconstruct(scan, iterations=1, subsets=2, frames="2x1", device="cpu") for scan in scans)
    np.testing.assert_allclose(found.data, expected.data, rtol=1e-4, atol=1e-6 * expected.data.max())
    assert found.facts["FrameTimesStart"] == [0, 1] and found.facts["DecayCorrectionFactor"][1] < 1.001


@pytest.mark.parametrize(
    ("header", "typed", "message"),
    [
        ({"injection_date": "2020:01:01"}, {}, "25 h, or 13.7 half-lives, before"),
        ({"injection_date": "2020:01:03"}, {}, "after the scan's start"),
        ({"activity": 370}, {}, "the dose is 370 Bq"),
        ({}, {"dose_mbq": 3.7e5}, "check its unit"),
        ({}, {"dose_mbq": 0}, "the dose is 0 Bq"),
        ({}, {"weight_kg": 70_000}, "the weight is 70000 kg"),
        ({}, {"weight_kg": 0.007}, "impossible for 0.007 kg"),
        ({}, {"injected_s": 3600}, "an earlier injection is negative"),
        ({"isotope_name": "Ga-68"}, {}, "named Ga68.*6586.2 s"),
        ({"isotope_name": "68Ga", "halflife": 4063}, {}, "0.97 are stated"),
    ],
)
def test_the_library_and_the_table_refuse_an_impossible_injection(tmp_path, monkeypatch, header, typed, message):
    monkeypatch.chdir(tmp_path)
    path, typed = write_scan(Path(), timed(EVENTS, 2), **header), {"weight_kg": 70} | typed
    with pytest.raises(InputError, match=message):
        lowpet.open_scan(path, **typed)
    Path("scans.csv").write_text(
        f"subject,listmode,{','.join(typed)}\na,{path},{','.join(map('{:.4f}'.format, typed.values()))}"
    )
    with pytest.raises(InputError, match=message):
        check_study({"scans": "scans.csv"})


def test_what_is_given_replaces_the_headers(tmp_path):
    path = write_scan(tmp_path, timed(EVENTS, 2), activity=370, isotope_name="Ga-68")
    tracer = read_listmode(path, nuclide="gallium 68", dose_mbq=150, injected_s=-4063, weight_kg=75).tracer
    assert (tracer.half_life_s, tracer.branching) == (4063, 0.8888) and tracer.dose_at_start_bq == pytest.approx(75e6)
    named = write_scan(tmp_path, timed(EVENTS, 2), isotope_name="C-11", halflife=None, branching=None)
    assert read_listmode(named).tracer.half_life_s == pytest.approx(20.36 * 60, rel=1e-3)


def test_an_impossible_header_leaves_bq_per_ml_and_no_dose(tmp_path):
    path = write_scan(tmp_path, timed(EVENTS, 2), activity=370)
    facts = lowpet.open_scan(path, write_norm(tmp_path), voxel_mm=10).acquire().facts
    assert "InjectedRadioactivity" not in facts and facts["Warnings"][0].startswith("there is no SUV, since the dose")


def test_a_scan_may_start_before_its_injection(tmp_path):
    words = np.concatenate([timed(EVENTS[:40], 400), timed(np.tile(EVENTS, 100), 100, 400)])
    assert read_listmode(write_scan(tmp_path, words), injected_s=400).tracer.injected_at_s == 400


@given(errors=st.sampled_from([(1, 1), (1e-3, 1), (1 / 37, 1), (1e6, 1), (1, 1000)]), share=st.floats(0.7, 1))
def test_the_activity_that_is_seen_must_fit_the_dose_and_weight(errors, share):
    """A mouse of 25 g, with a share of its 10 MBq in the image."""
    data = np.pad(np.full((10, 10, 30), share * 1e7 / 24, np.float32), 10)
    dose_bq, weight_error = 1e7 * errors[0], errors[1]
    facts = {"Units": "Bq/mL", "DoseAtScanStart": dose_bq, "SUVFactor": 25 * weight_error / dose_bq}
    facts |= {"InjectionStart": -3600, "FrameTimesStart": [0], "FrameDuration": [600]}
    kept = with_plausible_dose(Image(data, np.diag([2.0, 2, 2, 1]), facts)).facts
    assert ("SUVFactor" in kept) == (errors == (1, 1))
