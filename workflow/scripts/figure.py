"""Draw the methods side by side."""

from pathlib import Path

import pandas as pd

from lowpet.evaluate.figures import side_by_side
from lowpet.formats.images import read_image
from lowpet.io.outputs import read_table, write_figure
from lowpet.study.job import job

with job(snakemake) as settings:
    files, titles, regions = snakemake.input, dict(zip(settings.labels, settings.labels, strict=True)), None
    columns = {}
    if files.get("scores"):
        scores = pd.concat(read_table(Path(path)) for path in files.scores)
        scores = scores[scores.subject == snakemake.wildcards.subject]
        for row in scores[scores.region == "brain"].drop_duplicates("method").itertuples():
            titles[row.method] += f"\nbrain NRMSE {row.nrmse_percent:.1f} %"
        columns[f"reference:\n{scores.reference.iloc[0]}"] = read_image(Path(files.reference))
        regions = read_image(Path(files.regions)).data
    for title, path in zip(titles.values(), files.images, strict=True):
        columns[title] = read_image(path, series=True, constant=True).mean_frame()
    mr = read_image(Path(files.mr)) if files.get("mr") else None
    write_figure(side_by_side(", ".join(snakemake.wildcards), columns, mr, regions), Path(snakemake.output[0]))
