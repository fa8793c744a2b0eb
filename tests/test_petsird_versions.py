"""One scan as each release of the petsird package wrote it, the versions that lowpet writes, and strange schemas."""

import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import panels
import petsird
import pytest
from helpers import SMALL, lowpet
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import Panels

from lowpet import InputError
from lowpet.acquisition.coincidences import DELAYED
from lowpet.acquisition.cylinder import Cylinder, CylinderScan, TimeBlock
from lowpet.api.scans import read_listmode
from lowpet.corrections.calibration import counts_per_activity
from lowpet.corrections.norm import Norm
from lowpet.corrections.suv import suv_per_bq_per_ml
from lowpet.corrections.tracer import Tracer
from lowpet.formats.images import read_image
from lowpet.formats.petsird import VERSIONS, stream
from lowpet.formats.petsird.reader import read_petsird
from lowpet.formats.petsird.records import read_record, record_bytes
from lowpet.formats.petsird.schema import Type
from lowpet.formats.petsird.versions import preamble, read_schema, schema_text
from lowpet.formats.petsird.writer import write_petsird
from lowpet.runtime.warnings import recording as warnings_given
from lowpet.scanner.events import Events
from lowpet.scanner.frame import Frame

RELEASES = {name: Path(__file__).with_name("petsird-releases") / f"{name}.petsird" for name in ("0.7", *VERSIONS)}
RING = Panels(radius_mm=60.0, panels=8, across=6, rings=4)


def rows_of(scan):
    return np.concatenate([scan.stream.read(n) for n in range(len(scan.stream.chunks))]).astype(int)


def events_of(scan, block_ms):
    """Sorted rows: the block, whether delayed, the places of both crystals, and the time of flight between them."""
    first, second, timing, time_ms = rows_of(scan).T
    crystals_mm = scan.detectors.pairs.crystals_mm.round(2) + 0.0
    ends_mm, delayed = np.stack([crystals_mm[first], crystals_mm[second]]), timing == DELAYED
    swap = (ends_mm[0] - ends_mm[1]) @ [1, np.pi, np.e] < 0
    flight_mm = scan.detectors.timing.bins[timing * ~delayed, 0].round(2) * np.where(swap, -1, 1)
    table = np.column_stack([time_ms // block_ms, delayed, *np.where(swap[:, None], ends_mm[::-1], ends_mm), flight_mm])
    return table[np.lexsort(table.T)]


@pytest.mark.parametrize("chunk", [37, 1 << 20])
@pytest.mark.parametrize("version", RELEASES)
def test_every_release_gives_the_same_events_efficiencies_and_dead_time(version, chunk, monkeypatch):
    newest = read_petsird(RELEASES["0.12"])
    expected = events_of(newest, 500)
    monkeypatch.setattr(stream, "CHUNK_BYTES", chunk)
    scan = read_petsird(RELEASES[version], orientation="FFS")
    np.testing.assert_array_equal(events_of(scan, 500), expected)
    assert len(expected) == 1240 and scan.span_ms == (0, 2000) and scan.stream.delayeds == 40
    np.testing.assert_array_equal(scan.to_ras, newest.to_ras)

    pairs, ratios = np.tril_indices(len(scan.detectors.pairs.crystal), -1), []
    for each in (scan, newest):
        losses = each.stream.losses(each.frame(), np.ones(3)).of(*pairs)
        ratios.append(each.detectors.efficiencies(Events.of(*pairs)) / losses)
    calibrated = version != "0.7"
    assert scan.detectors.bq_s_per_count == (newest.detectors.bq_s_per_count if calibrated else None)
    assert newest.detectors.bq_s_per_count == pytest.approx(1e5 / 2.05) and 0.3 < np.mean(ratios[1] > 0) < 0.4
    np.testing.assert_allclose(ratios[0] * (1 if calibrated else ratios[1].sum() / ratios[0].sum()), ratios[1], 1e-5)

    details = (150e6, None, 70) if version not in ("0.7", "0.8", "0.9") else ()
    assert scan.tracer == Tracer("Ga68", 4063, 0.8888, *details)
    with warnings_given() as said:
        assert read_petsird(RELEASES[version]).orientation == ("FFS" if details else "HFS")
    assert len(said) == 1 and ("at -3000 s if" if details else "how the patient lay") in said[0]


def test_every_release_gives_the_same_image_with_the_point_in_its_place(tmp_path):
    images = {}
    for version, path in RELEASES.items():
        options = "--orientation", "HFS", "--iterations", 3, "--subsets", 1, "--voxel-mm", 4
        printed = lowpet("recon", path, *options, "-o", tmp_path / "o.nii") + lowpet("info", path)
        assert "Doe" not in printed + (tmp_path / "o.json").read_text()
        images[version] = read_image(tmp_path / "o.nii")
    newest = images["0.12"]
    for version, image in images.items():
        scale = newest.data.sum() / image.data.sum() if version == "0.7" else 1
        np.testing.assert_allclose(scale * image.data, newest.data, atol=1e-4 * newest.data.max())
    hot = np.argwhere(newest.data > 0.3 * newest.data.max())
    found_mm = newest.world_mm(np.average(hot, axis=0, weights=newest.data[*hot.T]))
    np.testing.assert_allclose(found_mm, [-(14 + 1), -(-8 + 2), -30], atol=1.5)  # with alignment, gantry and bed


@pytest.mark.parametrize("version", VERSIONS)
def test_a_header_is_encoded_as_its_release_encodes_it(version):
    content = np.fromfile(RELEASES[version], np.uint8)
    schema, offset = read_schema(content)
    header, end = read_record(schema["header"], content, offset, "header")
    assert preamble(version) + record_bytes(schema["header"], header) == content[:end].tobytes()


@pytest.fixture(scope="module")
def recording():
    """A scanner with gaps, two rings of modules, time of flight and an uneven norm."""
    rng, scanner = np.random.default_rng(0), replace(SMALL, rings=14, max_ring_difference=10, timing_ps=200)
    cylinder, plain = Cylinder(scanner), Norm.ideal(scanner)
    parts = {name: getattr(plain, name) for name in ("crystal", "geometric", "interference", "axial")}
    uneven = {name: part * rng.uniform(0.5, 1, part.shape).astype(np.float32) for name, part in parts.items()}
    detectors = cylinder.detectors(replace(plain, bq_s_per_count=2e7, **uneven))
    crystals = len(detectors.pairs.crystal)
    timing = np.where(rng.random(3000) < 0.1, DELAYED, rng.integers(1, len(detectors.timing.bins), 3000))
    first = rng.integers(crystals, size=3000)
    second = (first + rng.integers(1, crystals, 3000)) % crystals
    rows = np.column_stack([first, second, timing, np.sort(rng.integers(5000, 5100, 3000))]).astype(np.uint32)
    scan = CylinderScan(cylinder, detectors, Tracer("Ga68", 4063, 0.8888, 1.5e8, -60.5, 71.5), "FFP", -25.0)
    return scan, [TimeBlock(Frame(5000, 5100), rows, rng.uniform(0.8, 1, crystals))]


@pytest.mark.parametrize("version", VERSIONS)
def test_what_is_written_in_any_version_reads_back_the_same(tmp_path, recording, version):
    (source, [stretch]), path = recording, tmp_path / "s"
    write_petsird(*recording, tmp_path / "newest")
    write_petsird(*recording, path, version=version)
    scan, newest = read_petsird(path), read_petsird(tmp_path / "newest")
    assert path.read_bytes().startswith(preamble(version)) and scan.stream.origin_ms == 0
    np.testing.assert_array_equal(events_of(scan, 1), events_of(newest, 1))
    np.testing.assert_allclose(scan.to_ras, newest.to_ras, atol=1e-4)
    assert scan.orientation == "FFP" and scan.tracer == replace(source.tracer, injected_at_s=-65.5)
    assert scan.detectors.bq_s_per_count == pytest.approx(2e7)

    apart_mm = source.detectors.pairs.crystals_mm[:, None] - scan.detectors.pairs.crystals_mm
    same, pairs = np.linalg.norm(apart_mm, axis=-1).argmin(axis=1), np.array(np.tril_indices(len(apart_mm), -1))
    efficiencies = scan.detectors.efficiencies(Events.of(*same[pairs]))
    np.testing.assert_allclose(efficiencies, source.detectors.efficiencies(Events.of(*pairs)), rtol=1e-6)
    assert not np.delete(scan.detectors.pairs.crystal, same).any()
    np.testing.assert_allclose(scan.stream.losses(scan.frame(), np.ones(1)).crystal[same], 1 / stretch.live, rtol=1e-6)


def test_version_0_9_numbers_its_crystals_as_stir_assumes(tmp_path, recording):
    write_petsird(*recording, path := tmp_path / "s", version="0.9")
    scanner, content = recording[0].cylinder.scanner, np.fromfile(path, np.uint8)
    schema, offset = read_schema(content)
    stored = read_record(schema["header"], content, offset, "header")[0]["scanner"]
    [modules] = stored["scannerGeometry"]["replicatedModules"]
    shifts_mm = np.array([each["matrix"][:, 3] for each in modules["object"]["detectingElements"]["transforms"]])
    across, along = (len(set(shifts_mm[:, axis])) for axis in (1, 2))
    modules_along = len({each["matrix"][2, 3] for each in modules["transforms"]})
    assert shifts_mm[0, 0] == scanner.radius_mm and stored["delayedEventsAreStored"]

    crystals_mm = read_petsird(path).detectors.pairs.crystals_mm
    block, low, round_, up = np.unravel_index(range(len(crystals_mm)), (8, modules_along, across, along))
    assert len(crystals_mm) == scanner.rings * scanner.crystals
    np.testing.assert_allclose(crystals_mm[:, :2], scanner.ring_xy_mm(block * across + round_), atol=1e-3)
    np.testing.assert_allclose(crystals_mm[:, 2], scanner.ring_z_mm(low * along + up), atol=1e-3)

    efficiencies = stored["detectionEfficiencies"]
    lut, tables = efficiencies["modulePairSGIDLUT"][0][0], efficiencies["modulePairEfficienciesVectors"][0][0]
    assert ((lut < 0) == (lut.T < 0)).all()
    for a, b in np.argwhere(np.tril(lut >= 0, -1)):
        np.testing.assert_array_equal(tables[lut[a, b]]["values"], tables[lut[b, a]]["values"].T)
    with pytest.raises(InputError, match=r"choose from 0\.8, 0\.9"):
        write_petsird(*recording, path, version="0.7")


def timed_scan(path, edges_ms, counts, **injection):
    rng, header = np.random.default_rng(0), RING.header()
    header.exam.patient.patients_weight = 70.0
    header.exam.start_of_acquisition = petsird.DateTime(10**18)
    header.exam.radiopharmaceuticals = [
        petsird.DICOMRadiopharmaceuticalInformation(
            radionuclide_total_dose=100.0,
            radiopharmaceutical_start_date_time=petsird.DateTime(10**18 - 60 * 10**9),
            **injection or {"radionuclide_code_sequence": petsird.DICOMBasicCodeSequence(code_value="129504001")},
        )
    ]
    blocks = [
        petsird.EventTimeBlock(
            time_interval=petsird.TimeInterval(start=int(start), stop=int(stop)),
            prompt_events=RING.lists(RING.randoms(count, rng)),
        )
        for start, stop, count in zip(edges_ms[:-1], edges_ms[1:], counts, strict=True)
    ]
    return read_listmode(panels.write(path, header, map(petsird.TimeBlock.EventTimeBlock, blocks)))


@pytest.mark.parametrize("late_ms", [122_300, 4_000_000_000])
def test_time_runs_from_the_first_block(tmp_path, late_ms):
    edges_ms = np.arange(0, 122_301, 12_230)  # one half-life of O-15
    prompt, late = (timed_scan(tmp_path / str(ms), edges_ms + ms, [20] * 10) for ms in (0, late_ms))
    np.testing.assert_array_equal(rows_of(late), rows_of(prompt))
    assert late.frame() == Frame(0, 122_300) and late.tally(late.frame(0, 24.46)).prompts == 40
    exposure_s = 122.3 / np.log(2) / 2
    assert counts_per_activity(late.tracer, late.frame(), 1 / 2.05) == pytest.approx(0.9989 * exposure_s)


def test_a_late_clock_gives_no_suv_until_the_time_of_injection_is_given(tmp_path):
    assert timed_scan(tmp_path / "s", [500, 1500], [5]).tracer.injected_at_s == -60.5
    with warnings_given() as said:
        late = timed_scan(tmp_path / "s", [122_300, 123_300], [5])
    assert suv_per_bq_per_ml(late.tracer) is None and "at -60 s if" in said[0] and "at -182.3 s if" in said[0]
    told = read_listmode(tmp_path / "s", injected_s=-122.3)
    assert suv_per_bq_per_ml(told.tracer) == pytest.approx(70e3 / 50e6)


@pytest.mark.parametrize("chunk", [50, 1 << 20])
def test_a_first_block_that_only_waits_for_a_late_clock_takes_no_time(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(stream, "CHUNK_BYTES", chunk)
    scan = timed_scan(tmp_path / "s", [0, *range(6_664_894, 6_664_905)], [12] + [20] * 10)
    assert scan.span_ms == (0, 10)
    assert scan.tally(scan.frame(0, 0.002)).prompts == 52
    scan = timed_scan(tmp_path / "s", [0, *range(200, 211)], [400] + [2] * 10)  # a long block that is part of the scan
    assert scan.span_ms == (0, 210) and scan.stream.longest_block_ms == 200


@pytest.mark.parametrize(
    ("field", "value", "meaning", "half_life_s"),
    [
        ("radionuclide", "C-131A3", "", 4063),
        ("radionuclide", "", "Gallium-68", 4063),
        ("radionuclide", "", "^11^Carbon", 1221.7),
        ("radionuclide", "Rb-82", "Rubidium", 75.5),
        ("radionuclide", "99999", "89Zr", 282_300),
        ("radionuclide", "", "Fluorine-180", None),
        ("radiopharmaceutical", "35321007", "Fluorodeoxyglucose F^18^", 6586.2),
        ("radiopharmaceutical", "", "[13N]ammonia", 598),
        ("radiopharmaceutical", "", "F18 or Ga68", None),
    ],
)
def test_a_named_nuclide_gets_its_own_half_life(tmp_path, field, value, meaning, half_life_s):
    code = petsird.DICOMBasicCodeSequence(code_value=value, code_meaning=meaning)
    scan = timed_scan(tmp_path / "s", [0, 1000], [5], **{f"{field}_code_sequence": code})
    assert scan.tracer.half_life_s == half_life_s


def test_a_nuclide_that_is_in_doubt_must_be_given(tmp_path):
    code = petsird.DICOMBasicCodeSequence(code_value="77004003", code_meaning="^68^Gallium")
    with pytest.raises(InputError, match=r"named Ga68.* 6586\.2 s.*--nuclide"):
        timed_scan(path := tmp_path / "s", [0, 1000], [5], radionuclide_code_sequence=code)
    assert read_listmode(path, nuclide="ga-68").tracer.half_life_s == 4063


def test_live_fractions_may_be_given_for_each_module(tmp_path):
    content, live = np.fromfile(RELEASES["0.9"], np.uint8), np.linspace(0.6, 0.9, 16).reshape(2, 8)
    schema, offset = read_schema(content)
    end = read_record(schema["header"], content, offset, "header")[1]
    interval = {"timeInterval": {"start": 0, "stop": 1000}}
    blocks = {
        "EventTimeBlock": interval | {"promptEvents": [[[{"detectionBins": [90, 0]}]]]},
        "DeadTimeTimeBlock": interval | {"aliveTimeFractions": {"singlesAliveTimeFractions": list(live)}},
    }
    coded = [record_bytes(schema["timeBlocks"], block) for block in blocks.items()]
    (tmp_path / "s").write_bytes(b"".join([content[:end], b"\2", *coded, b"\0"]))
    scan = read_petsird(tmp_path / "s")
    expected = np.concatenate([live[0].repeat(10), live[1].repeat(5)])
    np.testing.assert_allclose(scan.stream.losses(scan.frame(), np.ones(1)).crystal, 1 / expected, rtol=1e-6)


def with_schema(path, version, schema, before_header=b"", after_header=b""):
    """That release's file with another schema."""
    content, offset = np.fromfile(RELEASES[version], np.uint8), len(preamble(version))
    end = read_record(read_schema(content)[0]["header"], content, offset, "header")[1]
    text = record_bytes(Type("string"), schema if isinstance(schema, str) else json.dumps(schema))
    path.write_bytes(b"".join([content[:9], text, before_header, content[offset:end], after_header, content[end:]]))
    return path


def fields(schema, name):
    return next(each for each in schema["types"] if each["name"] == name)["fields"]


def test_a_schema_between_two_releases_is_read_unless_it_may_mean_something_else(tmp_path):
    schema = json.loads(schema_text("0.9"))
    fields(schema, "ScannerInformation").insert(0, {"name": "serialNumber", "type": "string"})
    fields(schema, "ExamInformation").append({"name": "glucose", "type": {"vector": {"items": "float64"}}})
    path = with_schema(tmp_path / "s", "0.9", schema, b"\2\xe9!", b"\1" + bytes(8))
    np.testing.assert_array_equal(rows_of(read_petsird(path)), rows_of(read_petsird(RELEASES["0.9"])))
    fields(schema, "CoincidenceEvent").append({"name": "weight", "type": "float32"})
    with pytest.raises(InputError, match=r"another version of PETSIRD than 0\.7 to 0\.12.*unknown 'weight'"):
        read_petsird(with_schema(path, "0.9", schema))


def pair_of(name):
    return [{"name": side, "type": name} for side in "ab"]


@pytest.mark.parametrize(
    ("definitions", "content", "message"),
    [
        ([{"name": "X", "fields": pair_of("X")}], b"", "limits"),
        (
            [
                {"name": "X" + "x" * n, "fields": pair_of("Xx" + "x" * n) if n < 30 else pair_of("bool")}
                for n in range(31)
            ],
            b"",
            "limits",
        ),
        ([{"name": "X", "fields": []}], b"", "schema is damaged"),
        ([{"name": "X", "type": {"vector": {"items": "bool", "length": 0}}}], b"", "schema is damaged"),
        ([{"name": "X", "type": "bool", "comment": "x" * 300_000}], b"", "limit is 262,144"),
        ([{"name": "X", "type": {"array": {"items": "string", "dimensions": 2}}}], b"\xff\x7f" * 2, "cut off"),
        ([{"name": "X", "type": {"vector": {"items": "string"}}}], b"\xff\xff\xff\1" + bytes(1 << 22), "3,000,000"),
    ],
    ids=["circular", "doubling", "no fields", "no length", "long", "huge array", "many entries"],
)
def test_a_schema_or_header_past_a_limit_is_refused_at_once(tmp_path, definitions, content, message):
    schema = json.loads(schema_text("0.9"))
    fields(schema, "ExamInformation").append({"name": "more", "type": "X"})
    schema["types"] += definitions
    path, began = with_schema(tmp_path / "s", "0.9", schema, after_header=content), time.process_time()
    with pytest.raises(InputError, match=message):
        read_petsird(path)
    assert time.process_time() - began < 1


def test_a_long_list_of_one_of_many_symbols_is_read_quickly(tmp_path):
    schema = json.loads(schema_text("0.9"))
    fields(schema, "ExamInformation").append({"name": "more", "type": {"vector": {"items": "X"}}})
    schema["types"].append({"name": "X", "values": [{"symbol": str(n), "value": n} for n in range(1, 7000)]})
    path = with_schema(tmp_path / "s", "0.9", schema, after_header=b"\x80\x80\4" + bytes(1 << 16))
    content, began = np.fromfile(path, np.uint8), time.process_time()
    declared, offset = read_schema(content)
    assert read_record(declared["header"], content, offset, "header")[0]["exam"]["more"] == [0] * (1 << 16)
    assert time.process_time() - began < 1


def places(node):
    """Each container in the JSON, with each of its keys."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@given(seed=st.integers(0, 10**9), version=st.sampled_from(list(RELEASES)))
@settings(max_examples=200)
def test_a_file_with_a_damaged_schema_or_body_is_read_or_refused(tmp_path_factory, seed, version):
    rng, schema = np.random.default_rng(seed), json.loads(schema_text(version))
    found, how = list(places(schema)), rng.integers(6)
    (node, key), (other, other_key) = (found[n] for n in rng.integers(len(found), size=2))
    if how == 0:
        del node[key]
    elif how == 1:
        node[key] = json.loads(json.dumps(other[other_key]))
    elif how == 2:
        node[key] = [None, -1, 2**70, 0.5, "", "uint8", [], {}, [None, node[key]], True][rng.integers(10)]
    elif how == 3:
        rng.shuffle(rng.choice([each for each in schema["types"] if "fields" in each])["fields"])
    path = with_schema(tmp_path_factory.getbasetemp() / "damaged", version, schema)
    if how > 3:
        content = np.fromfile(path, np.uint8)
        content[rng.integers(5, len(content), 2)] = rng.choice([0, 1, 0x7F, 0x80, 0xFF, rng.integers(256)])
        content.tofile(path)
    try:
        scan = read_petsird(path)
        rows = rows_of(scan)
        scan.stream.losses(scan.frame(), np.ones(2))
    except InputError as error:
        assert 20 < len(str(error)) < 500
    else:
        assert rows[:, :2].max(initial=0) < len(scan.detectors.pairs.crystal)
        assert ((rows[:, 2] < len(scan.detectors.timing.bins)) | (rows[:, 2] == DELAYED)).all()
