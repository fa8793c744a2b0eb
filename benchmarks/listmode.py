"""The event projector beside libparallelproj, and the PETSIRD decoder beside the petsird package."""

import tempfile
import time
from pathlib import Path

import numpy as np
import peers
import petsird
from timing import HEAD_GRID, row, seconds

from lowpet import Image
from lowpet.api.scans import read_listmode
from lowpet.formats.petsird.writer import write_petsird
from lowpet.projectors.listmode.projector import EventProjector
from lowpet.scanner.rings import plain_cylinder
from lowpet.simulate.events import EventSimulator
from lowpet.simulate.phantom import on_scanner_grid

EVENTS, PEERS_EVENTS, STRETCH = 10_000_000, 500_000, 25_000  # the peer is timed on stretches from all over the list
SCANNER = plain_cylinder(335.0, 64, 4.0625, 504, timing_ps=400)
rng = np.random.default_rng(0)


def simulator(counts):
    place = np.stack(np.meshgrid(*map(HEAD_GRID.axis_mm, range(3)), indexing="ij"), -1)
    head = Image((np.linalg.norm(place / [75, 95, 85], axis=-1) < 1).astype(np.float32), HEAD_GRID.affine)
    return EventSimulator(*on_scanner_grid(head.with_data(8000 * head.data), None, SCANNER), counts, SCANNER)


def projection(scan, count, timed):
    """The events are drawn from the scan's, with replacement. Their ordering is not timed: both get it."""
    events, detectors = scan.events[rng.integers(len(scan.events), size=count, dtype=np.int32)], scan.norm
    events = (events if timed else events.untimed())[detectors.order(events)]
    projector = EventProjector(detectors.pairs.crystals_mm, HEAD_GRID, events, detectors.timing)
    image, data = (
        np.pad(rng.random(np.subtract(HEAD_GRID.shape, 2), np.float32), 1),
        rng.random((len(events), 1, 1), np.float32),
    )
    began = time.perf_counter()
    forward, back = projector.forward(image), projector.adjoint(data)
    ours = time.perf_counter() - began
    adjoint = abs(np.vdot(forward.astype(float), data) / np.vdot(back.astype(float), image) - 1)
    if count <= EVENTS:
        ours = seconds(lambda: projector.forward(image), 2) + seconds(lambda: projector.adjoint(data), 2)

    chosen = np.flatnonzero(np.arange(len(events)) // STRETCH % (count // PEERS_EVENTS) == 0)
    some, (_, width_mm, fwhm_mm, _) = events[chosen], detectors.timing.bins[1]
    ends = np.ascontiguousarray(detectors.pairs.crystals_mm[np.stack(some.columns[:2])])
    tof = (
        (width_mm, fwhm_mm / 2.3548, some.timing.astype(np.int16) - len(detectors.timing.bins) // 2) if timed else None
    )
    values = peers.parallelproj_forward(ends, HEAD_GRID, image, tof)
    theirs = [
        len(events) / len(some) * seconds(work, 0)
        for work in (
            lambda: peers.parallelproj_forward(ends, HEAD_GRID, image, tof),
            lambda: peers.parallelproj_adjoint(ends, HEAD_GRID, data[chosen], tof),
        )
    ]
    difference = np.abs(forward.ravel()[chosen] - values) / values.max()
    note = f"Adjoint within {adjoint:.0e}; 99 % equal within {np.quantile(difference, 0.99):.0e}"
    stage = "Listmode forward and back" + ", 400 ps" * timed
    row(stage, f"{count / 1e6:g} M events", ours, "libparallelproj", sum(theirs), note)


def decoding(path):
    scan = read_listmode(path)
    stream = scan.stream
    events = sum(chunk.events for chunk in stream.chunks)
    ours = seconds(lambda: [len(stream.read(n)) for n in range(len(stream.chunks))], 3, time.process_time) / events
    with petsird.BinaryPETSIRDReader(str(path), skip_completed_check=True) as reader:
        _, count = reader.read_header(), 0
        began = time.process_time()
        for block in reader.read_time_blocks():
            if (count := count + len(block.value.prompt_events[0][0]) + len(block.value.delayed_events[0][0])) > 1e6:
                break
        theirs = (time.process_time() - began) / count
    row("PETSIRD decoding, CPU seconds", f"{events / 1e6:.2g} M events", ours * events, "petsird", theirs * events)


with tempfile.TemporaryDirectory() as folder:
    for prompts in (EVENTS / 10, EVENTS):
        write_petsird(*simulator(prompts).recording(0), Path(folder, "scan.petsird"))
        decoding(Path(folder, "scan.petsird"))
whole = simulator(1.25 * EVENTS).realisation(0)
for with_time in (False, True):
    for size in (EVENTS // 10, EVENTS, 10 * EVENTS):
        projection(whole, size, with_time)
