"""Score every method on one test subject at one count level."""

from pathlib import Path

import pandas as pd

from lowpet.evaluate.table import method_rows
from lowpet.io.images import read_image
from lowpet.io.outputs import write_table
from lowpet.study.job import job

with job(snakemake) as settings:
    files, subject, level = snakemake.input, snakemake.wildcards.subject, snakemake.wildcards.level
    regions, each = read_image(Path(files.regions)).data, len(files.images) // len(settings.labels)
    references = {
        kind: read_image(Path(path)) for kind, path in zip(settings.references, files.references, strict=True)
    }
    rows = {}
    for index, label in enumerate(settings.labels):
        images = [read_image(Path(path), constant=True) for path in files.images[index * each : (index + 1) * each]]
        for kind, reference in references.items():
            rows[subject, level, settings.sampling, kind, label] = method_rows(subject, images, reference, regions)
    keys = ["subject", "level", "sampling", "reference", "method"]
    write_table(pd.concat(rows, names=keys).reset_index(keys), Path(snakemake.output[0]))
