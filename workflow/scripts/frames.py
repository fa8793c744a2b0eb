"""Reconstruct a measured scan's frames as a 4D image."""

from pathlib import Path

from lowpet.api.scans import open_scan
from lowpet.formats.images import write_image
from lowpet.methods import make_method
from lowpet.methods._reconstruction import Reconstruction
from lowpet.recon.frames import reconstruct_frames
from lowpet.study.job import job, job_device

with job(snakemake) as settings:
    method, device = make_method(Reconstruction, settings.method), job_device(snakemake)
    scan = open_scan(**settings.options)
    frames = [scan.listmode.frame(*window) for window in settings.frames_s]
    series = reconstruct_frames(scan, frames, lambda each: method.run(each, device)[0], settings.realign_to)
    write_image(series, Path(snakemake.output.image))
