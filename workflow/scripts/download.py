"""Download one head into the cache."""

from pathlib import Path

from lowpet.formats.heads import download_head
from lowpet.study.job import job

with job(snakemake) as settings:
    download_head(settings.anatomy, settings.number, snakemake.config["heads"], Path(snakemake.output[0]))
