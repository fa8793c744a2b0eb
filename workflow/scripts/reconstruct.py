"""Reconstruct one set of counts."""

from pathlib import Path

from lowpet.api.reconstruction import reconstruct
from lowpet.io.acquisitions import read_acquisition
from lowpet.study.job import job, job_device, job_method

with job(snakemake) as settings:
    counts, mr = read_acquisition(Path(snakemake.input.counts)), snakemake.input.get("mr")
    image = reconstruct(counts, mr=mr, keep=settings.keep, device=job_device(snakemake), **job_method(snakemake))
    image.save(snakemake.output.image)
