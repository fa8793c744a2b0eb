"""The compiled decoder against the petsird package, and files that are not what they should be."""

import json
import tracemalloc

import numpy as np
import panels
import petsird
import pytest
from helpers import lowpet, refused
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import Panels, shifted
from petsird import TimeBlock, TimeInterval
from petsird.helpers import expand_detection_bin, get_detection_efficiency
from petsird.helpers.geometry import get_detecting_box

from lowpet import InputError
from lowpet.acquisition.coincidences import DELAYED
from lowpet.api.scans import open_scan, read_listmode
from lowpet.formats.petsird import stream
from lowpet.formats.petsird.versions import preamble
from lowpet.scanner.events import Events

RING = Panels(radius_mm=60.0, panels=8, across=6, rings=4, tof_bins=131)
PER_TYPE = 8 * 6 * 2  # crystals


def dead_time(start, stop, singles=1.0, modules=None):
    """`modules` is the live fraction between the two types."""
    arrays = []
    for matrix in ([[1.0] * (n + 1) for n in range(8)], [[modules] * 8] * 8) if modules else ():
        arrays.append(np.empty(1, object))
        arrays[-1][0] = matrix
    fractions = petsird.AliveTimeFractions(
        singles_alive_time_fractions=[np.full(2 * PER_TYPE, singles, np.float32)] * 2,
        module_pair_alive_time_fractions=[[arrays[0]], arrays[::-1]] if modules else [],
    )
    interval = TimeInterval(start=start, stop=stop)
    return TimeBlock.DeadTimeTimeBlock(
        petsird.DeadTimeTimeBlock(time_interval=interval, alive_time_fractions=fractions)
    )


def mixed_blocks(rng, count):
    """Events, with singles, triples and quadruples, among blocks of every other kind."""
    for n in range(count):
        at = {"time_interval": TimeInterval(start=100 * n, stop=100 * n + 100)}
        triple = petsird.TripleEvent(detection_bins=[300, 2, 1], tof_indices=[7, 70_000])
        yield TimeBlock.EventTimeBlock(
            petsird.EventTimeBlock(
                single_events=[[petsird.SingleEvent(detection_bin=3, time_offset_in_time_block=4_000_000_000)] * n, []],
                prompt_events=RING.lists(RING.randoms(int(rng.integers(300)), rng)),
                delayed_events=RING.lists(RING.randoms(int(rng.integers(30)), rng)),
                triple_events=[[[[triple] * 2]], [[[]], [[triple], []]]],
                quadruple_events=[[[[[triple] * n]]]],
                **at,
            )
        )
        others = [
            TimeBlock.ExternalSignalTimeBlock(
                petsird.ExternalSignalTimeBlock(signal_id=999, signal_values=[0.5] * 200, **at)
            ),
            TimeBlock.BedMovementTimeBlock(petsird.BedMovementTimeBlock(transform=shifted(0, 0, 0), **at)),
            TimeBlock.GantryMovementTimeBlock(petsird.GantryMovementTimeBlock(transforms=[shifted(0, 0, 0)] * 2, **at)),
            dead_time(100 * n, 100 * n + 100, 0.9, 0.8),
            TimeBlock.SinglesHistogramTimeBlock(
                petsird.SinglesHistogramTimeBlock(singles_per_detection_bin_histogram=[[2**63, 0, 129], []], **at)
            ),
        ]
        yield from (others[kind] for kind in rng.permutation(5)[: rng.integers(6)])


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    blocks = mixed_blocks(np.random.default_rng(0), 12)
    return panels.write(tmp_path_factory.mktemp("mixed") / "scan.petsird", RING.header(), blocks)


@given(seed=st.integers(0, 99), chunk=st.sampled_from([1, 7, 300, 1 << 20]), one_batch=st.booleans())
@settings(max_examples=12)
def test_the_decoder_gives_the_packages_events_wherever_its_chunks_end(tmp_path_factory, seed, chunk, one_batch):
    blocks = mixed_blocks(np.random.default_rng(seed), 4)
    path = panels.write(tmp_path_factory.mktemp("blocks") / "s", RING.header(), tuple(blocks) if one_batch else blocks)
    with petsird.BinaryPETSIRDReader(str(path)) as reader:
        reader.read_header()
        theirs = [
            (
                a * PER_TYPE + e.detection_bins[0] // 2,
                b * PER_TYPE + e.detection_bins[1] // 2,
                DELAYED if delayed else 1 + (a + b) * RING.tof_bins + e.tof_idx,
                block.value.time_interval.start // 100,
            )
            for block in reader.read_time_blocks()
            if isinstance(block, TimeBlock.EventTimeBlock)
            for delayed, lists in enumerate((block.value.prompt_events, block.value.delayed_events))
            for a, row in enumerate(lists)
            for b, events in enumerate(row)
            for e in events
        ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "CHUNK_BYTES", chunk)
        scan = read_listmode(path)
        ours = np.concatenate([scan.stream.read(n) for n in range(len(scan.stream.chunks))])
        assert scan.span_ms == (0, 400)
        assert scan.tally(scan.frame(0.1, 0.3)).prompts == sum(row[2] != DELAYED and row[3] in (1, 2) for row in theirs)
    np.testing.assert_array_equal(ours // [1, 1, 1, 100], theirs)


def test_positions_and_efficiencies_are_the_packages(tmp_path):
    rng, header = np.random.default_rng(0), RING.header()
    stored = header.scanner.detection_efficiencies
    stored.detection_bin_efficiencies = (rng.uniform(0.5, 1, (2, PER_TYPE, 1)) * [0.3, 0.7]).reshape(2, -1).tolist()
    for a in range(2):
        luts = [[rng.integers(-1, 3, n + 1 if a == b else 8).tolist() for n in range(8)] for b in range(a + 1)]
        tables = [
            [petsird.ModulePairEfficiencies(values=rng.random((24, 24)).tolist(), sgid=n) for n in range(3)]
            for _ in luts
        ]
        stored.module_pair_sgidlut.append(luts)
        stored.module_pair_efficiencies_vectors.append(tables)
    scan = read_listmode(panels.write(tmp_path / "s", header, mixed_blocks(rng, 1)))
    for second, first in np.sort(rng.choice(2 * PER_TYPE, (60, 2), replace=False)).tolist():
        (a, i), (b, j) = divmod(first, PER_TYPE), divmod(second, PER_TYPE)
        theirs = sum(
            get_detection_efficiency(header.scanner, (a, b), 2 * i + m, 2 * j + n, False)
            for m in (0, 1)
            for n in (0, 1)
        )
        assert scan.detectors.efficiencies(Events.of([second], [first])) == pytest.approx([theirs], rel=1e-4)
        box = get_detecting_box(header.scanner, a, expand_detection_bin(header.scanner, a, 2 * i))
        ras_mm = scan.to_ras @ [*scan.detectors.pairs.crystals_mm[first], 1]
        np.testing.assert_allclose(
            ras_mm[:3] * [-1, -1, 1], np.mean([corner.c for corner in box.corners], axis=0), atol=1e-3
        )


@pytest.mark.parametrize(("factor", "relative"), [(1.0, 1.0), (1e-3, 1.0), (0.2e-3, 5.0), (1e6, None)])
def test_the_calibrations_unit_follows_from_the_crystals_size(tmp_path, mixed, factor, relative):
    header = RING.header()
    header.scanner.detection_efficiencies.calibration_factor *= factor
    scan = read_listmode(panels.write(tmp_path / "s", header, mixed_blocks(np.random.default_rng(0), 1)))
    usual = read_listmode(mixed).detectors.bq_s_per_count
    assert scan.detectors.bq_s_per_count == (relative and pytest.approx(relative * usual))


def test_dead_time_weights_each_event_by_its_frames_losses(tmp_path):
    rng = np.random.default_rng(0)
    first, second = RING.blocks(RING.randoms(40_000, rng), RING.randoms(0, rng), 2, count=2)
    scan = open_scan(
        panels.write(
            tmp_path / "s", RING.header(), (dead_time(0, 1000, 0.9), first, second, dead_time(1000, 2000, 0.5, 0.8))
        )
    )
    early, late = (scan.acquire(scan.listmode.frame(start, start + 1)) for start in (0, 1))
    np.testing.assert_allclose(early.counts, 1 / 0.81, rtol=1e-5)
    across = late.events.first // PER_TYPE != late.events.second // PER_TYPE
    np.testing.assert_allclose(late.counts.ravel(), np.where(across, 5, 4), rtol=1e-5)
    assert scan.acquire().facts["DeadTimeCorrectionFactor"][0] == pytest.approx(2.7, abs=0.2)
    assert "blocks of up to 1 s" in refused("info", tmp_path / "s", "--stop", 0.5)


def test_what_a_file_lacks_is_said_and_no_patient_detail_is_shown(tmp_path):
    rng, header = np.random.default_rng(0), RING.header()
    header.exam = petsird.ExamInformation(patient=petsird.DICOMPatientInformation(patient_id="Doe^Jane"))
    header.scanner.detection_efficiencies = petsird.DetectionEfficiencies()
    header.scanner.delayed_event_policy = petsird.CoincidencePolicy.NONE
    path = panels.write(tmp_path / "s", header, RING.blocks(RING.randoms(500, rng), RING.randoms(0, rng), 1))
    lowpet("recon", path, "--iterations", 1, "-o", tmp_path / "o.nii")
    text = (tmp_path / "o.json").read_text()
    assert {"normalisation", "calibration", "randoms", "decay"} < set(json.loads(text)["Uncorrected"])
    assert "Doe" not in text + lowpet("info", path)


def test_another_version_a_cut_and_a_moving_bed_are_named(tmp_path, mixed):
    content, path = mixed.read_bytes(), tmp_path / "s.petsird"
    path.write_bytes(content.replace(b'"tofIdx"', b'"tofIDX"'))
    assert "another version" in refused("info", path)
    for size in [
        7,
        5000,
        len(preamble("0.12")) + 50,
        *np.linspace(len(preamble("0.12")), len(content) - 1, 150).astype(int),
    ]:
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match="cut off"):
            read_listmode(path)
    moved = TimeBlock.BedMovementTimeBlock(petsird.BedMovementTimeBlock(transform=shifted(0, 0, 5)))
    panels.write(path, RING.header(), (*mixed_blocks(np.random.default_rng(0), 12), moved))
    assert "bed moves" in refused("info", path)


@given(seed=st.integers(0, 10**6), run=st.sampled_from([1, 1, 4, 40]))
@settings(max_examples=150)
def test_a_damaged_file_is_read_or_refused(mixed, seed, run):
    rng, content = np.random.default_rng(seed), np.fromfile(mixed, np.uint8)
    at = rng.integers(len(preamble("0.12")), len(content) - run)
    content[at : at + run] = rng.choice([0, 0x80, 0xFF, rng.integers(256)])
    content.tofile(path := mixed.with_name("damaged"))
    try:
        scan = read_listmode(path)
        rows = scan.stream.read(0)
        scan.stream.losses(scan.frame(), np.ones(2))
    except InputError as error:
        assert len(str(error)) > 20
    else:
        assert rows[:, :2].max(initial=0) < len(scan.detectors.pairs.crystal)
        assert scan.tally(scan.frame()).prompts <= len(rows)


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "CHUNK_BYTES", 1 << 16)
    rng, peaks = np.random.default_rng(0), []
    empty = panels.write(tmp_path / "s", RING.header(), ()).read_bytes()[:-1]
    block = panels.write(
        tmp_path / "s", RING.header(), RING.blocks(RING.randoms(20_000, rng), RING.randoms(0, rng), 1, 1)
    )
    block = block.read_bytes()[len(empty) : -1]
    for copies in (10, 10, 300):
        (tmp_path / "s").write_bytes(empty + copies * block + b"\0")
        tracemalloc.start()
        assert json.loads(lowpet("info", tmp_path / "s", "--json"))["prompts"] == 20_000 * copies
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 1e6
