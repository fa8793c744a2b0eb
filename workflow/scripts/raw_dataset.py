"""Write the scans' reconstructions as a raw PET-BIDS dataset."""

from lowpet.formats.bids import RawImage, write_raw_dataset
from lowpet.study.job import job

with job(snakemake) as settings:
    images = [RawImage(each["name"], each["pet"], each["t1"]) for each in settings.images]
    write_raw_dataset(snakemake.output[0], settings.title, images, settings.fields)
