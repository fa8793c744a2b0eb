"""Write one small scan with whichever release of the petsird package is first on the path. lowpet takes no part.

    for release in 0.7.2 0.8.1 0.9.1 0.10.0 0.11.1 0.12.0; do
        pip install --no-deps --target releases/$release petsird==$release
        PYTHONPATH=releases/$release python write.py
    done

The scan is of a point, in a ring with two unlike types of module. Each release gets it in its own conventions, and the
older ones with the freedom that they allow: pairs in any order and, in 0.8, only the upper triangle of each table.
"""

import itertools
from importlib.metadata import version
from inspect import signature
from pathlib import Path

import numpy as np
import petsird
from petsird import helpers

MINOR = int(version("petsird").split(".")[1])
ORDERED = MINOR >= 10  # the higher type or bin comes first, and matrices are lower-triangular

RADIUS_MM, PITCH_MM, PANELS, ACROSS = 50.0, 8.0, 8, 5
RINGS_MM, KEV = [(-8.0, 0.0), (8.0,)], [(425, 511, 650), (425, 650)]  # of each type
POINT_MM, FWHM_MM, EDGES_MM = np.array([14.0, -8.0, 0.0]), 20.0, np.linspace(-60, 60, 14, dtype=np.float32)
SIZES = [ACROSS * len(rings) * (len(kev) - 1) for rings, kev in zip(RINGS_MM, KEV, strict=True)]  # bins in a module
START_MS, BLOCK_MS, BLOCKS = 600_000, 500, 4

rng = np.random.default_rng(0)
BY_BIN = [rng.uniform(0.7, 1, PANELS * size).astype(np.float32) for size in SIZES]
TABLES = {(a, b): rng.uniform(0.5, 1, (3, SIZES[a], SIZES[b])).astype(np.float32) for a in (0, 1) for b in range(a + 1)}
LIVE = [rng.uniform(0.8, 1, PANELS * size).astype(np.float32) for size in SIZES]
LIVE_ACROSS_TYPES = rng.uniform(0.8, 1, (PANELS, PANELS)).astype(np.float32)


def make(kind, **fields):
    """With those of the fields that this release has."""
    return kind(**{name: value for name, value in fields.items() if name in signature(kind).parameters})


def by_types(function):
    return [[function(a, b) for b in range(a + 1 if ORDERED else 2)] for a in range(2)]


def matrix(values, triangular=False):
    return [row[: n + 1 if triangular else None].tolist() for n, row in enumerate(values)] if ORDERED else values


def transform(x=0.0, y=0.0, z=0.0, turn=0.0):
    rows = [[np.cos(turn), -np.sin(turn), 0, x], [np.sin(turn), np.cos(turn), 0, y], [0, 0, 1, z]]
    return petsird.RigidTransformation(matrix=np.array(rows, np.float32))


def places_mm(kind):
    return [(RADIUS_MM, (i - ACROSS // 2) * PITCH_MM, z) for z in RINGS_MM[kind] for i in range(ACROSS)]


def centre_mm(kind, number):
    panel, element = divmod(number // (len(KEV[kind]) - 1), len(places_mm(kind)))
    return transform(turn=2 * np.pi * panel / PANELS).matrix @ [*places_mm(kind)[element], 1]


def group(first, second):
    """Of two panels, the higher type or number first. Only those that face each other are in coincidence."""
    return {3: 0, 4: 1, 5: 2}.get((first - second) % PANELS, -1)


def efficiency(first, second):
    """Of two (type, bin), the higher first."""
    (panel_a, i), (panel_b, j) = (divmod(number, SIZES[kind]) for kind, number in (first, second))
    if (found := group(panel_a, panel_b)) < 0:
        return 0.0
    return BY_BIN[first[0]][first[1]] * BY_BIN[second[0]][second[1]] * TABLES[first[0], second[0]][found, i, j]


def lookup(a, b):
    groups = np.full((PANELS, PANELS), -1, np.int32)
    for m, n in np.ndindex(groups.shape):
        if (a, m) >= (b, n):
            groups[m, n] = -1 if MINOR == 8 else group(m, n)
        elif group(n, m) >= 0 and not ORDERED:
            groups[m, n] = group(n, m) + 3 * (a == b)
    return matrix(groups, a == b)


def tables(a, b):
    own = [*TABLES.get((a, b), [])]
    turned = [] if ORDERED else [np.ascontiguousarray(table.T) for table in TABLES.get((b, a), [])]
    return [petsird.ModulePairEfficiencies(values=matrix(table), sgid=n) for n, table in enumerate(own + turned)]


def scanner():
    corners = itertools.product((-5, 5), *[(-PITCH_MM / 2, PITCH_MM / 2)] * 2)
    box = petsird.BoxShape(corners=[petsird.Coordinate(c=np.array(each, np.float32)) for each in corners])
    types = [
        petsird.ReplicatedDetectorModule(
            object=petsird.DetectorModule(
                detecting_elements=petsird.ReplicatedBoxSolidVolume(
                    object=petsird.BoxSolidVolume(shape=box), transforms=[transform(*each) for each in places_mm(kind)]
                )
            ),
            transforms=[transform(turn=2 * np.pi * n / PANELS) for n in range(PANELS)],
        )
        for kind in range(2)
    ]
    shield = petsird.GeometricShape.AnnulusShape(petsird.AnnulusShape(outer_radius=60.0, angular_range=[0.0, 6.0]))
    return make(
        petsird.ScannerInformation,
        model_name="two types",
        scanner_geometry=petsird.ScannerGeometry(
            replicated_modules=types, non_detecting_volumes=[petsird.GenericSolidVolume(shape=shield)]
        ),
        bulk_materials=[petsird.BulkMaterial(name="BGO", atoms=[petsird.Atom(mass_number=209)], mass_fractions=[1.0])],
        gantry_alignment=transform(x=1.0),
        tof_bin_edges=by_types(lambda a, b: petsird.BinEdges(edges=EDGES_MM)),
        tof_resolution=by_types(lambda a, b: FWHM_MM),
        event_energy_bin_edges=[petsird.BinEdges(edges=np.array(kev, np.float32)) for kev in KEV],
        energy_resolution_at_511=[0.12, 0.12],
        prompt_event_policy=petsird.CoincidencePolicy.OTHER,
        delayed_event_policy=petsird.CoincidencePolicy.OTHER,
        prompt_events_are_stored=True,
        delayed_events_are_stored=True,
        delayed_coincidences_are_stored=True,
        detection_efficiencies=make(
            petsird.DetectionEfficiencies,
            calibration_factor=1e-5,
            detection_bin_efficiencies=[each.tolist() for each in BY_BIN] if ORDERED else BY_BIN,
            module_pair_sgidlut=by_types(lookup),
            module_pair_efficiencies_vectors=by_types(tables),
        ),
    )


def exam():
    """Ga-68 from version 0.10 on, 50 minutes before the start of acquisition, in a patient who lies feet first."""
    if not ORDERED:
        return petsird.ExamInformation(subject=petsird.Subject(name="Doe^Jane", id="1"), protocol="68Ga-PSMA")
    feet_first, start_ns = petsird.DICOMBasicCodeSequence(code_value="102541007"), 10**18
    injection = petsird.DICOMRadiopharmaceuticalInformation(
        radionuclide_code_sequence=petsird.DICOMBasicCodeSequence(code_value="35337001"),
        radionuclide_total_dose=150.0,
        radiopharmaceutical_start_date_time=petsird.DateTime(start_ns - 3000 * 10**9),
    )
    return petsird.ExamInformation(
        start_of_acquisition=petsird.DateTime(start_ns),
        patient=petsird.DICOMPatientInformation(patient_id="Doe^Jane", patients_weight=70.0),
        patient_orientation=make(
            petsird.DICOMPatientOrientationInformation,
            patient_gantry_relationship_code_sequence=feet_first,
            patient_equipment_relationship_code_sequence=feet_first,
        ),
        radiopharmaceuticals=[injection],
    )


def lines(information):
    """The pairs in coincidence, their share of the point's counts, and the point's time of flight (t1 - t2) c / 2."""
    ends = [(kind, number) for kind in range(2) for number in range(PANELS * SIZES[kind])]
    centres_mm = {end: centre_mm(*end) for end in ends}
    pairs, weights, flights_mm = [(b, a) for a, b in itertools.combinations(ends, 2) if efficiency(b, a)], [], []
    for first, second in pairs:
        a, b = centres_mm[first] - POINT_MM, centres_mm[second] - POINT_MM
        miss_mm = np.linalg.norm(np.cross(a, b)) / np.linalg.norm(a - b)
        weights.append(efficiency(first, second) * np.exp(-(miss_mm**2) / 18))
        flights_mm.append((np.linalg.norm(a) - np.linalg.norm(b)) / 2)
        # The release's own helper must find in the header what was meant.
        for one, other in [(first, second)] * (MINOR != 8) + [(second, first)] * (not ORDERED):
            event = petsird.CoincidenceEvent(detection_bins=[one[1], other[1]])
            found = helpers.get_detection_efficiency(information, (one[0], other[0]), event)
            assert np.isclose(found / (1e-5 if MINOR > 7 else 1), efficiency(first, second))
    return pairs, np.array(weights) / sum(weights), np.array(flights_mm)


def events(pairs, weights, flights_mm, count):
    chosen, lists = rng.choice(len(pairs), count, p=weights), by_types(lambda a, b: [])
    for number, error_mm, swap in zip(chosen, rng.normal(0, FWHM_MM / 2.355, count), rng.random(count), strict=True):
        (first, second), flight_mm = pairs[number], flights_mm[number] + error_mm
        if swap < 0.5 and not ORDERED:
            first, second, flight_mm = second, first, -flight_mm
        tof = int(np.searchsorted(EDGES_MM[1:-1], flight_mm))
        lists[first[0]][second[0]].append(petsird.CoincidenceEvent(detection_bins=[first[1], second[1]], tof_idx=tof))
    return lists


def live_modules(a, b):
    values = np.full((1, 1) if MINOR == 7 else (PANELS, PANELS), 0.9, np.float32)
    if a != b:
        values = LIVE_ACROSS_TYPES if a > b else np.ascontiguousarray(LIVE_ACROSS_TYPES.T)
    if not ORDERED:
        return values
    array = np.empty(1, object)
    array[0] = matrix(values, a == b)
    return array


def blocks(pairs, weights, flights_mm):
    def block(kind, start_ms, stop_ms, **fields):
        interval = petsird.TimeInterval(start=start_ms, stop=stop_ms)
        return getattr(petsird.TimeBlock, kind)(make(getattr(petsird, kind), time_interval=interval, **fields))

    whole, raised = (START_MS, START_MS + BLOCKS * BLOCK_MS), transform(y=2.0)
    yield block("BedMovementTimeBlock", *whole, transform=transform(z=30.0))
    yield block("GantryMovementTimeBlock", *whole, transform=raised, transforms=[raised] * 2)
    for start_ms in range(*whole, BLOCK_MS):
        times = start_ms, start_ms + BLOCK_MS
        triple = petsird.TripleEvent(detection_bins=[130, 2, 1], tof_indices=[3, 4])
        singles = [petsird.SingleEvent(detection_bin=3, time_offset_in_time_block=10**9)] if MINOR > 7 else []
        yield block(
            "EventTimeBlock",
            *times,
            prompt_events=events(pairs, weights, flights_mm, 300),
            delayed_events=events(pairs, None, flights_mm, 10),
            single_events=[singles, []],
            triple_events=[[[[triple]]]],
            quadruple_events=[[[[[triple]]]]],
        )
        yield block("ExternalSignalTimeBlock", *times, signal_id=200, signal_values=[0.5] * 3)
        yield block(
            "SinglesHistogramTimeBlock",
            *times,
            singles_histograms=[np.array([2**40, 0, 129], np.uint64)] * 2,
            singles_per_detection_bin_histogram=[[2**40, 0, 129]] * 2,
        )
    fractions = make(
        petsird.AliveTimeFractions,
        singles_alive_time_fractions=LIVE,
        module_pair_alive_time_fractions=by_types(live_modules),
        module_coincidence_alive_time_fractions=by_types(live_modules),
    )
    yield block("DeadTimeTimeBlock", *whole, alive_time_fractions=fractions)


if __name__ == "__main__":
    with petsird.BinaryPETSIRDWriter(str(Path(__file__).with_name(f"0.{MINOR}.petsird"))) as writer:
        writer.write_header(header := petsird.Header(scanner=scanner(), exam=exam()))
        writer.write_time_blocks(blocks(*lines(header.scanner)))
