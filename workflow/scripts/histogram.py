"""Histogram a measured scan, or samples of its events, and estimate its corrections."""

from dataclasses import replace
from pathlib import Path

from lowpet.acquisition.draw import Draw
from lowpet.api.scans import open_scan
from lowpet.io.acquisitions import write_acquisition
from lowpet.runtime.warnings import recording, with_warnings
from lowpet.study.job import job, job_seed
from lowpet.study.quantities import Level

with job(snakemake) as settings:
    scan = open_scan(**settings.options)
    with recording() as warnings:
        frame, paths = scan.listmode.frame(*settings.window_s), list(map(Path, snakemake.output))
    draws: list[Draw | None] = [None]
    if wanted := settings.draw:
        fraction = Level.parse(wanted["level"]).fraction(scan.listmode.estimate_prompts(frame))
        name = "draw", snakemake.wildcards.subject, snakemake.wildcards.level
        seeds = (job_seed(wanted["study_seed"], *name, path.stem) for path in paths)
        draws = [Draw(fraction, seed, wanted["replace"], tuple(wanted["pool"]), wanted["pool_seed"]) for seed in seeds]
    for sample, path in zip(scan.samples(frame, draws), paths, strict=True):
        write_acquisition(replace(sample, facts=with_warnings(sample.facts, warnings)), path)
