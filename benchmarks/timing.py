"""What the benchmarks share: a clock, and inputs."""

import sys
import time
from pathlib import Path

import numpy as np
import torch

from lowpet import Grid

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the listmode writer

VOXEL_MM = (2.08626, 2.08626, 2.03125)
HEAD_GRID = Grid((128, 128, 127), VOXEL_MM)
SHAPES = (64, 64, 63), HEAD_GRID.shape, (400, 400, 127)  # small, usual, and ten times that


def seconds(work, repeats=5, clock=time.perf_counter):
    """The median of several runs, after one that compiles and warms up. With no repeats, that one."""
    times = []
    for _ in range(repeats + 1):
        began = clock()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(clock() - began)
    return float(np.median(times[1:] or times))


def row(stage, size, ours_s, peer, peer_s, note=""):
    """Prints a line of the table in docs/speed.md."""
    size = "x".join(map(str, size)) if isinstance(size, tuple) else size
    ratio = f"{float(f'{peer_s / ours_s:.3g}'):g}x"
    print(f"| {stage} | {size} | {ours_s:.3g} | {peer} | {peer_s:.3g} | {ratio} | {note} |", flush=True)
