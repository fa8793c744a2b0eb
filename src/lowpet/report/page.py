"""Putting the page together."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import yaml
from matplotlib import colormaps

from lowpet import __version__
from lowpet.evaluate import plots
from lowpet.report import embed, methods, scores

_LIBRARIES = "numpy", "scipy", "numba", "torch", "snakemake"
_COLOURS = {"image": "inferno", "grey": "gray", "error": "RdBu_r", "bias": "RdBu_r", "deviation": "viridis"}


def _levels(tables: dict[str, pd.DataFrame], entries: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """A section for each level of phantoms and of scans: a table for each reference, and graphs for the first."""
    metrics, sections = tables["metrics"], []
    sweeps = tables.get("sweeps", metrics[:0].assign(sweep="", setting=""))
    probes = tables.get("robustness", metrics[:0].assign(condition=""))
    for (level, sampling), rows in metrics.groupby(["level", "sampling"], sort=False):
        by_reference = dict(list(rows.groupby("reference", sort=False)))
        first = next(iter(by_reference))
        swept = sweeps[(sweeps.level == level) & (sweeps.sampling == sampling) & (sweeps.reference == first)]
        probed = probes[(probes.level == level) & (probes.sampling == sampling)]
        probed = probed.assign(method=probed.method + (", " + probed.condition).replace(", as given", ""))
        kind = "Phantoms" if sampling in ("poisson", "none") else "Measured scans"
        sections.append(
            {
                "title": f"{kind}, {methods.level_name(str(level))}",
                "tables": {
                    methods.reference_name(str(kind)): scores.table(part[~part.rebinned])
                    for kind, part in by_reference.items()
                },
                "rebinned": scores.table(flat) if len(flat := by_reference[first].query("rebinned")) else None,
                "robustness": scores.table(probed) if len(probed) else None,
                "graphs": list(scores.graphs(by_reference[first], swept, entries)),
            }
        )
    return sections


def _tuned(models: dict[str, dict[str, Any]]) -> dict[str, str]:
    return {name: f"{key} = {value}" for name, model in models.items() for key, value in model["tuned"].items()}


def _grouped(warnings: Sequence[tuple[str, ...]], models: dict[str, dict[str, Any]]) -> list[dict[str, str]]:
    """A row for each subject and text, with the levels and methods that it concerns."""
    rows: dict[tuple[str, str], tuple[dict[str, None], dict[str, None]]] = {}
    training = [
        ("training", "", name, text) for name in models for text in models[name]["training"].get("warnings", [])
    ]
    for subject, level, method, text in [*warnings, *training]:
        levels, names = rows.setdefault((subject, text), ({}, {}))
        levels[level] = names[method] = None
    return [
        {"subject": subject, "levels": ", ".join(levels), "methods": ", ".join(names), "text": text}
        for (subject, text), (levels, names) in rows.items()
    ]


def render(
    config: dict[str, Any],
    design: dict[str, int],
    entries: dict[str, dict[str, Any]],
    tables: dict[str, pd.DataFrame],
    models: dict[str, dict[str, Any]],
    views: dict[tuple[str, str], dict[str, Any]],
    scans: dict[str, dict[str, Any]],
    warnings: Sequence[tuple[str, ...]] = (),
) -> str:
    """`models` have their `training` record, what was `tuned` and any `kernels`. `views` are by subject and level.

    Each of the `warnings` is a subject, a level, a method and a text.
    """
    histories = {name: model["training"]["history"] for name, model in models.items() if "history" in model["training"]}
    kernels = {name: model["kernels"] for name, model in models.items() if model["kernels"]}
    text, sources = methods.paragraph(config, design)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["shown"] = lambda value, pattern: "" if value is None else format(value, pattern)
    return environment.get_template("page.html").render(
        title=config["title"],
        size=config["size"],
        sections=_levels(tables, entries) if tables else [],
        views={f"{subject}, {methods.level_name(level)}": view for (subject, level), view in views.items()},
        colours={kind: colormaps[name](np.arange(256), bytes=True).ravel().tolist() for kind, name in _COLOURS.items()},
        curves=embed.of_figure(plots.learning_curves(histories)) if histories else None,
        kernels=embed.of_figure(plots.kernels(kernels)) if kernels else None,
        tuned=_tuned(models),
        scans=scans,
        warnings=_grouped(warnings, models),
        paragraph=text,
        sources=sources,
        settings=yaml.safe_dump(config, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110),
        versions={"lowpet": __version__} | {name: version(name) for name in _LIBRARIES},
    )
