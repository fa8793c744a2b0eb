"""Score the saved images of one test subject at one count level. Those of a 4D file are iterations."""

from pathlib import Path

import pandas as pd

from lowpet.evaluate.metrics import Scorer
from lowpet.evaluate.table import method_rows
from lowpet.formats.images import read_image
from lowpet.image.image import Image
from lowpet.io.outputs import write_table
from lowpet.study.job import job

with job(snakemake) as settings:
    regions, files, rows = read_image(Path(settings.regions)).data, dict(settings.images), []
    scorers = {kind: Scorer(read_image(Path(path)), regions) for kind, path in settings.references.items()}

    def read(label: str) -> list[Image]:
        return [read_image(Path(path), series=True, constant=True) for path in files.get(label, [])]

    for label in files:
        images, names = read(label), settings.names | {"method": label}
        if iterations := images[0].facts.get("Iterations"):
            for number, each in zip(iterations, zip(*(image.frames() for image in images), strict=True), strict=True):
                rows.append(method_rows(names, each, [], scorers, sweep=label, setting=f"iteration={number}"))
        else:
            rows.append(method_rows(names, images, read(settings.made_from.get(label)), scorers))
    write_table(pd.concat(rows), Path(snakemake.output[0]))
