"""Histogram a measured scan, or samples of its events, and estimate its corrections."""

from pathlib import Path

from lowpet.io.acquisitions import write_acquisition
from lowpet.io.scans import open_scan
from lowpet.simulate.draw import Draw
from lowpet.study.job import job, job_seed
from lowpet.study.quantities import Level

with job(snakemake) as settings:
    scan = open_scan(**settings.options)
    frame, paths = scan.listmode.frame(*settings.window_s), list(map(Path, snakemake.output))

    def draw(realisation: str) -> Draw | None:
        if not (wanted := settings.draw):
            return None
        fraction = Level.parse(wanted["level"]).fraction(scan.listmode.estimate_prompts(frame))
        seed = job_seed(
            wanted["study_seed"], "draw", snakemake.wildcards.subject, snakemake.wildcards.level, realisation
        )
        return Draw(fraction, seed, wanted["replace"], tuple(wanted["pool"]), wanted["pool_seed"])

    for sample, path in zip(scan.samples(frame, [draw(path.stem) for path in paths]), paths, strict=True):
        write_acquisition(sample, path)
