"""Histogram a measured scan, or a sample of its events, and estimate its corrections."""

from pathlib import Path

from lowpet.io.acquisitions import write_acquisition
from lowpet.io.scans import open_scan
from lowpet.simulate.draw import Draw
from lowpet.study.job import job
from lowpet.study.quantities import Level

with job(snakemake) as settings:
    files = snakemake.input
    scan = open_scan(files.listmode, files.norm, files.mu, **settings.options)
    frame, draw = scan.listmode.frame(*settings.window_s), None
    if wanted := settings.draw:
        level = Level.parse(wanted["level"])
        fraction = level.value if level.is_fraction else level.fraction(scan.listmode.tally(frame).prompts)
        draw = Draw(fraction, wanted["seed"], wanted["replace"], tuple(wanted["pool"]), wanted["pool_seed"])
    write_acquisition(scan.acquire(frame, draw), Path(snakemake.output[0]))
