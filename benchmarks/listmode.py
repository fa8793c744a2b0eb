"""The event projector beside libparallelproj, and the PETSIRD decoder beside the petsird package."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import peers
import petsird
from timing import HEAD_GRID, seconds

from lowpet import Volume
from lowpet.io.petsird.writer import write_petsird
from lowpet.io.scans import read_listmode
from lowpet.physics.event_projector import EventProjector
from lowpet.physics.scanner import plain_cylinder
from lowpet.simulate.events import EventSimulator
from lowpet.simulate.phantom import on_scanner_grid

EVENTS, EVERY = 10_000_000, 10  # the peer is timed on one stretch of events in EVERY
SCANNER = plain_cylinder(335.0, 64, 4.0625, 504, timing_ps=400)
rng = np.random.default_rng(0)


def simulator(counts):
    place = np.stack(np.meshgrid(*map(HEAD_GRID.axis_mm, range(3)), indexing="ij"), -1)
    head = Volume((np.linalg.norm(place / [75, 95, 85], axis=-1) < 1).astype(np.float32), HEAD_GRID.affine)
    return EventSimulator(*on_scanner_grid(head.with_data(8000 * head.data), None, SCANNER), counts, SCANNER)


def projection(scan, timed):
    events, detectors = scan.events[:EVENTS] if timed else scan.events[:EVENTS].untimed(), scan.norm
    shuffled = events[rng.permutation(len(events))]
    ordering = seconds(lambda: shuffled[detectors.order(shuffled)], 1)
    projector = EventProjector(detectors.pairs.crystals_mm, HEAD_GRID, events, detectors.timing)
    image, data = (
        np.pad(rng.random(np.subtract(HEAD_GRID.shape, 2), np.float32), 1),
        rng.random((len(events), 1, 1), np.float32),
    )
    forward, back = projector.forward(image), projector.adjoint(data)
    adjoint = abs(np.vdot(forward.astype(float), data) / np.vdot(back.astype(float), image) - 1)
    ours = seconds(lambda: projector.forward(image), 2), seconds(lambda: projector.adjoint(data), 2)

    chosen = np.flatnonzero(np.arange(len(events)) // 50_000 % EVERY == 0)  # so the peer has our order too
    some, (_, width_mm, fwhm_mm, _) = events[chosen], detectors.timing.bins[1]
    ends = np.ascontiguousarray(detectors.pairs.crystals_mm[np.stack(some.columns[:2])])
    tof = (
        (width_mm, fwhm_mm / 2.3548, some.timing.astype(np.int16) - len(detectors.timing.bins) // 2) if timed else None
    )
    values = peers.parallelproj_forward(ends, HEAD_GRID, image, tof)
    theirs = [
        len(events) / len(some) * seconds(work, 1)
        for work in (
            lambda: peers.parallelproj_forward(ends, HEAD_GRID, image, tof),
            lambda: peers.parallelproj_adjoint(ends, HEAD_GRID, data[chosen], tof),
        )
    ]
    difference = np.abs(forward.ravel()[chosen] - values) / values.max()
    print(
        f"{len(events):,} events, {'400 ps' if timed else 'no time of flight'}: forward {ours[0]:.2f} s, "
        f"back {ours[1]:.2f} s, ordering {ordering:.2f} s; libparallelproj {theirs[0]:.1f} s, {theirs[1]:.1f} s: "
        f"{sum(theirs) / sum(ours):.1f}x; adjoint {adjoint:.0e}; 99 % within {np.quantile(difference, 0.99):.0e}"
    )


def decoding(path):
    scan = read_listmode(path)
    stream = scan.stream
    events = sum(chunk.events for chunk in stream.chunks)
    ours = seconds(lambda: [len(stream.read(n)) for n in range(len(stream.chunks))], 3, time.process_time) / events
    counting = seconds(lambda: scan.tally(scan.frame()), 1, time.process_time) / events
    with petsird.BinaryPETSIRDReader(str(path), skip_completed_check=True) as reader:
        _, count = reader.read_header(), 0
        began = time.process_time()
        for block in reader.read_time_blocks():
            if (count := count + len(block.value.prompt_events[0][0]) + len(block.value.delayed_events[0][0])) > 1e6:
                break
        theirs = (time.process_time() - began) / count
    print(
        f"{events:,} events: {1e9 * ours:.1f} ns each, {1e9 * counting:.1f} ns with counting; "
        f"the package {1e9 * theirs:.0f} ns: {theirs / ours:.0f}x. "
        f"Opening takes {seconds(lambda: read_listmode(path), 1):.2f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_petsird(*simulator(EVENTS).recording(0), Path(folder, "scan.petsird"))
        decoding(Path(folder, "scan.petsird"))
    scan = simulator(1.25 * EVENTS).realisation(0)
    scan = type(scan)(**vars(scan) | {"events": scan.events[np.sort(rng.permutation(len(scan.events))[:EVENTS])]})
    projection(scan, False)
    projection(scan, True)
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
