"""Reconstruct a measured scan's frames as a 4D image."""

from lowpet.api.reconstruction import reconstruct
from lowpet.api.scans import open_scan
from lowpet.study.job import job, job_device, job_method

with job(snakemake) as settings:
    series = reconstruct(
        open_scan(**settings.options),
        mr=snakemake.input.get("mr"),
        register=False,
        frames=settings.frames_s,
        realign_to=settings.realign_to,
        device=job_device(snakemake),
        **job_method(snakemake),
    )
    series.save(snakemake.output.image)
