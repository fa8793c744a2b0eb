"""Write the study's HTML page."""

import json
from pathlib import Path
from typing import Any

from lowpet.formats.images import read_image
from lowpet.io.acquisitions import read_acquisition
from lowpet.io.models import read_model
from lowpet.io.outputs import read_table
from lowpet.methods._tuned import Tuned
from lowpet.report.page import render
from lowpet.report.scans import scan_summary
from lowpet.report.viewer import view
from lowpet.runtime.atomic import atomic
from lowpet.study.job import job


def read(path: str | None) -> Any:
    return path and read_image(path, series=True, constant=True).mean_frame()


def viewed(files: dict[str, Any]) -> dict[str, Any]:
    images = ((label, list(map(read, paths))) for label, paths in files["images"])
    first, regions = read(files["reference"] or files["images"][0][1][0]), read(files["regions"])
    return view(images, first, bool(files["reference"]), read(files["mr"]), regions and regions.data)


def summarised(files: dict[str, Any]) -> dict[str, Any]:
    scan = read_acquisition(Path(files["counts"])) if files["counts"] else None
    mu = scan.mu.volume.moved(scan.geometry.to_ras) if scan and scan.mu else None
    return scan_summary(read(files["pet"]), read(files["mr"]), mu)


def warnings_in(sidecar: str) -> list[str]:
    return list(json.loads(Path(sidecar).read_bytes()).get("Warnings", []))


def learned(path: str) -> dict[str, Any]:
    model = read_model(Path(path))
    strength = model.method.strength if isinstance(model.method, Tuned) else None
    return {
        "training": model.training,
        "kernels": model.method.learned_kernels(model),
        "tuned": model.method.model_dump(include={strength.setting} if strength else set()),
    }


with job(snakemake) as settings, atomic(Path(snakemake.output[0])) as partial:
    tables = {name: read_table(Path(path)) for name, path in settings.tables.items()}
    page = render(
        settings.config,
        settings.design,
        settings.entries,
        tables,
        {name: learned(path) for name, path in settings.models},
        {(files["subject"], files["level"]): viewed(files) for files in settings.views},
        {files["subject"]: summarised(files) for files in settings.scans},
        [(*names, text) for *names, sidecar in settings.sidecars for text in warnings_in(sidecar)],
    )
    partial.write_text(page, "utf-8")
