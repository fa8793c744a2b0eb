import tracemalloc

import numpy as np
import pytest
from helpers import PROMPT, SMALL, TIME, timed, write_scan
from hypothesis import given
from hypothesis import strategies as st

from lowpet import MMR, InputError
from lowpet.acquisition.draw import Draw
from lowpet.api.scans import read_listmode
from lowpet.corrections.norm import Norm
from lowpet.corrections.pair_sums import pair_sums, slab_pair_sums
from lowpet.formats.siemens.histogram import histograms
from lowpet.formats.siemens.petlink import Petlink
from lowpet.scanner.rays import Window

ADDRESSES = 4084 * 252 * 344


def test_the_worked_example_and_address_zero():
    scan = Petlink(MMR, np.array([0x48111AB2, TIME, 0, 0xBC000000, 0xFFFF0000, 0xC4000001], np.uint32))
    found = scan.tally(scan.frame(), Window.full(MMR))
    assert found.counts[54, 130, 165] == found.counts.sum() == found.prompts == 1
    assert found.delayeds == 1 and found.fan_sums.sum() == 2 and not found.singles.any()


@given(
    gaps=st.lists(st.tuples(st.integers(0, 700), st.integers(0, 5000)), min_size=1, max_size=12),
    window=st.tuples(st.integers(0, 3000), st.integers(1, 3000)),
)
def test_a_window_holds_the_events_whose_last_tag_is_inside(gaps, window):
    times_ms, events = np.cumsum([step for step, _ in gaps]), np.array([count for _, count in gaps])
    words = np.concatenate([[TIME + time, *[PROMPT] * count] for time, count in zip(times_ms, events, strict=True)])
    scan, start_ms, stop_ms = Petlink(MMR, words.astype(np.uint32)), window[0], sum(window)
    if stop_ms <= times_ms[0] or start_ms > times_ms[-1]:
        with pytest.raises(InputError, match="holds nothing"):
            scan.frame(start_ms / 1000, stop_ms / 1000)
        return
    frame = scan.frame(start_ms / 1000, stop_ms / 1000)
    assert scan.tally(frame).prompts == events[(times_ms >= start_ms) & (times_ms < stop_ms)].sum()
    assert frame.duration_s == (min(stop_ms, times_ms[-1] + 1) - max(start_ms, times_ms[0])) / 1000


def test_one_pass_gives_each_draw_the_sinogram_of_a_plain_count():
    rng, reads = np.random.default_rng(0), []

    class Watched(np.ndarray):
        def __getitem__(self, part):
            reads.append(len(words := np.asarray(self)[part]))
            return words

    bins = rng.choice(20, 1_500_000, p=0.5 ** np.append(np.arange(1, 20), 19))  # from a few counts to a million
    words, window = timed(PROMPT + 171 + 344 * bins, 2), Window(MMR, np.full(252, 170), 3)
    draws = [None, Draw(0.3, 1), *(Draw(2.0, seed, replace=True) for seed in (1, 2))]
    tallies = histograms(MMR, words.view(Watched), [range(len(words))], 2000, window, draws)
    for found, draw in zip(tallies, draws, strict=True):
        drawn = draw(words, 0) if draw else words
        expected = np.bincount((drawn[drawn < TIME] - PROMPT) // 344, minlength=252)
        np.testing.assert_array_equal(found.counts[:, 1, 0], expected)
        assert found.counts.sum() == found.prompts == expected.sum()
    assert sum(reads) == len(words)


@pytest.mark.parametrize(
    ("words", "message"),
    [([], "time tag"), ([TIME, TIME + 9, TIME + 3, TIME + 10], "backwards"), ([TIME, PROMPT + ADDRESSES], "outside")],
)
def test_damage_is_named(words, message):
    scan = Petlink(MMR, np.array(words, np.uint32))
    with pytest.raises(InputError, match=message):
        scan.tally(scan.frame())


def test_memory_does_not_grow_with_the_file(tmp_path):
    peaks = []
    for millions in (2, 2, 12):
        events = np.random.default_rng(0).integers(ADDRESSES, size=millions * 10**6) + PROMPT
        scan = read_listmode(write_scan(tmp_path, timed(events, 1)))
        tracemalloc.start()
        assert scan.tally(scan.frame()).prompts == len(events)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.05 * peaks[1]


def test_a_frame_between_singles_polls_takes_its_neighbours():
    def poll(rate):
        return (0b101 << 29) + (np.arange(224) << 19) + rate // 8

    words = np.concatenate([poll(8000), timed([PROMPT] * 9, 2), poll(16000), timed([PROMPT] * 9, 2, 2)])
    scan = Petlink(MMR, words.astype(np.uint32))
    for window, rate in {(0, 1): 8000, (0, 4): 12000, (3, 3.5): 16000}.items():
        frame = scan.frame(*window)
        np.testing.assert_array_equal(scan.singles_rates_per_s(frame, scan.tally(frame)), np.full(224, rate))


def test_pair_sums_and_the_singles_fit_against_plain_loops():
    x = np.random.default_rng(0).uniform(0.5, 2, (SMALL.rings, SMALL.crystals)) * SMALL.is_crystal
    expected, fan_sums = np.zeros(Window.full(SMALL).shape), np.zeros_like(x)
    c1, c2 = SMALL.bin_crystals
    for (r1, r2), plane in zip(SMALL.ring_pairs.T, SMALL.ring_pair_plane, strict=True):
        expected[..., plane] += (rates := x[r1, c1] * x[r2, c2])
        np.add.at(fan_sums[r1], c1, rates)
        np.add.at(fan_sums[r2], c2, rates)
    np.testing.assert_allclose(pair_sums(x, Window.full(SMALL)), expected, rtol=1e-5)
    np.testing.assert_allclose(slab_pair_sums(x, SMALL).sum(axis=2), expected.sum(axis=2), rtol=1e-5)
    np.testing.assert_allclose(Norm.ideal(SMALL).fit_singles(fan_sums, SMALL), x, rtol=1e-2)


EVENTS = np.arange(200_000, dtype=np.uint32) + PROMPT * (np.arange(200_000, dtype=np.uint32) % 2)


@given(fraction=st.floats(0.01, 0.5), replace=st.booleans(), seed=st.integers(0, 2**32), cut=st.integers(0, 200_000))
def test_a_draw_has_its_size_whatever_the_chunks(fraction, replace, seed, cut):
    words, draw = timed(EVENTS, 1), Draw(fraction, seed, replace, (0.5, 1.0), 3)
    drawn = draw(words, 0)
    np.testing.assert_array_equal(drawn, np.concatenate([draw(words[:cut], 0), draw(words[cut:], cut)]))
    np.testing.assert_array_equal(drawn[drawn >= TIME], words[words >= TIME])
    for kind in (0, 1):
        assert abs(np.sum(drawn >> 30 == kind) - fraction * 1e5) < 6 * np.sqrt(fraction * 1e5)


def test_thinning_never_repeats_and_a_bootstrap_is_poisson():
    assert np.unique(Draw(0.9, 1)(EVENTS, 0), return_counts=True)[1].max() == 1
    copies = np.bincount(Draw(1.0, 1, replace=True)(np.arange(200_000, dtype=np.uint32), 0), minlength=200_000)
    np.testing.assert_allclose(np.bincount(copies)[:4] / 2e5, np.exp(-1) / np.array([1, 1, 2, 6]), atol=0.004)


def test_held_out_events_are_in_no_sample():
    held_out = Draw(0.4, 1, False, (0.0, 0.4), 7)(EVENTS, 0)
    rest = Draw(0.6, 2, False, (0.4, 1.0), 7)(EVENTS, 0)
    np.testing.assert_array_equal(np.sort(np.concatenate([held_out, rest])), np.sort(EVENTS))
    assert not np.isin(Draw(0.5, 3, True, (0.4, 1.0), 7)(EVENTS, 0), held_out).any()
    with pytest.raises(InputError, match="only up to 60 %"):
        Draw(0.7, 2, False, (0.4, 1.0))
