"""Reconstruct one set of counts."""

from pathlib import Path

from lowpet.api.reconstruction import reconstruct
from lowpet.io.acquisitions import read_acquisition
from lowpet.study.job import job, job_device, job_method

with job(snakemake) as settings:
    counts, mr = read_acquisition(Path(snakemake.input.counts)), snakemake.input.get("mr")
    given = {"mr": mr, "register": False, "keep": settings.keep, "device": job_device(snakemake)}
    reconstruct(counts, **given, **job_method(snakemake)).save(snakemake.output.image)
