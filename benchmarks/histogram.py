"""Histogramming beside STIR's lm_to_projdata, on events spread over all 354 M addresses.

LOWPET_STIR_BIN is the folder of STIR's programs; conda-forge's build also needs STIR_CONFIG_DIR.
"""

import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import row, seconds

from lowpet import MMR
from lowpet.api.scans import read_listmode
from lowpet.scanner.rays import Window

from helpers import LISTMODE_KEYS, PROMPT, header_bytes, timed  # isort: skip

FOR_STIR = {
    "!type of data": "PET",
    "PET data type": "Emission",
    "data format": "CoincidenceList",
    "image duration (sec)": 300,
    "%total listmode word counts": 0,
    "%maximum ring difference": 60,
    "%number of projections": 344,
    "%number of views": 252,
    "%number of segments": 121,
    "%segment table": "{" + ",".join(map(str, [64, *np.repeat(np.arange(63, 3, -1), 2)])) + "}",
    "%number of TOF time bins": 1,
}
TEMPLATE = """!INTERFILE :=
name of data file := template.s
originating system := Siemens mMR
!type of data := PET
imagedata byte order := LITTLEENDIAN
!PET data type := Emission
applied corrections := {None}
!number format := float
!number of bytes per pixel := 4
number of dimensions := 4
matrix axis label [4] := segment
!matrix size [4] := 11
matrix axis label [3] := view
!matrix size [3] := 252
matrix axis label [2] := axial coordinate
!matrix size [2] := {27,49,71,93,115,127,115,93,71,49,27}
matrix axis label [1] := tangential coordinate
!matrix size [1] := 344
minimum ring difference per segment := {-60,-49,-38,-27,-16,-5,6,17,28,39,50}
maximum ring difference per segment := {-50,-39,-28,-17,-6,5,16,27,38,49,60}
!END OF INTERFILE :=
"""
SETTINGS = """lm_to_projdata Parameters :=
input file := scan.l.hdr
output filename prefix := out
template_projdata := template.hs
store prompts := 1
store delayeds := 0
End :=
"""

with tempfile.TemporaryDirectory() as name:
    folder, rng = Path(name), np.random.default_rng(0)
    (folder / "scan.l.hdr").write_bytes(header_bytes(LISTMODE_KEYS | FOR_STIR))
    for file, text in {"template.hs": TEMPLATE, "template.s": "", "stir.par": SETTINGS}.items():
        (folder / file).write_text(text)
    for millions in (3, 30, 300):
        with (folder / "scan.l").open("wb") as file:
            for second in range(millions):
                events = rng.integers(4084 * 252 * 344, size=10**6) + PROMPT * (rng.random(10**6) < 0.8)
                timed(events, 1, second).tofile(file)
        scan = read_listmode(folder / "scan.l.hdr")
        ours = seconds(lambda scan=scan: scan.tally(scan.frame(), Window.full(MMR)), 3, time.process_time)
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [Path(os.environ["LOWPET_STIR_BIN"]) / "lm_to_projdata", "stir.par"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        theirs = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        row("Histogram, CPU seconds", f"{millions} M events", ours, "STIR", theirs)
