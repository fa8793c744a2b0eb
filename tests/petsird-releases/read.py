"""Read a file with whichever release of the petsird package is first on the path, and print what it holds.

    PYTHONPATH=releases/0.9.1 python read.py scan.petsird

The figures do not depend on how crystals are numbered, so every version of one scan must give the same.
"""

import sys

import numpy as np
import petsird
from petsird import helpers
from petsird.helpers.geometry import get_detecting_box

with petsird.BinaryPETSIRDReader(sys.argv[1]) as reader:
    scanner = reader.read_header().scanner
    blocks = [each.value for each in reader.read_time_blocks() if isinstance(each, petsird.TimeBlock.EventTimeBlock)]
prompts = [event for block in blocks for event in block.prompt_events[0][0]]
sample = prompts[:: len(prompts) // 2000 + 1]
efficiency = np.mean([helpers.get_detection_efficiency(scanner, (0, 0), event) for event in sample], dtype=float)
ends = helpers.expand_detection_bins(scanner, 0, [each for event in sample for each in event.detection_bins])
middle_mm = np.mean([each.c for end in ends for each in get_detecting_box(scanner, 0, end).corners], 0, dtype=float)
delayeds = sum(len(block.delayed_events[0][0]) for block in blocks)
print(f"{len(prompts)} prompts, {delayeds} delayeds, mean efficiency {efficiency:.5g}, middle {middle_mm.round(2)} mm")
