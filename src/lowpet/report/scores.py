"""The tables and graphs of one count level."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from lowpet.evaluate import plots
from lowpet.evaluate.summary import ranked
from lowpet.methods import all_methods
from lowpet.report import embed

_COLUMNS = [  # score, region, heading, decimals
    ("nrmse_percent", "brain", "Brain NRMSE (%)", 1),
    ("fall_percent", "brain", "Fall from plain (%)", 1),
    ("nrmse_percent", "hot lesions", "Hot NRMSE (%)", 1),
    ("nrmse_percent", "cold lesions", "Cold NRMSE (%)", 1),
    ("recovery_small_percent", "hot lesions", "Recovery under 10 mm (%)", 0),
    ("recovery_large_percent", "hot lesions", "Recovery from 10 mm (%)", 0),
    ("detection_auc", "hot lesions", "Detection AUC", 3),
    ("mr_lesion_percent", "brain", "Change by an MR-only lesion (%)", 1),
    ("coverage_percent", "brain", "Brain in interval (%)", 0),
    ("coverage_percent", "hot lesions", "Hot in interval (%)", 0),
    ("mssim", "brain", "Brain MSSIM", 3),
    ("mssim", "hot lesions", "Hot MSSIM", 3),
    ("consistency_percent", "brain", "Consistency error (%)", 1),
]
_OPTIONS_THAT_MATTER = "target", "trained_at"


def table(rows: pd.DataFrame) -> dict[str, Any]:
    found, first = ranked(rows), rows.drop_duplicates("method").set_index("method")
    columns = [each for each in _COLUMNS if (*each[:2], "mean") in found and found[*each[:2], "mean"].notna().any()]
    lines = []
    for method in found.index:
        cells = [
            [
                "" if np.isnan(value := found.loc[method, (score, region, part)]) else f"{value:.{decimals}f}"
                for part in ("mean", "half")
            ]
            for score, region, _, decimals in columns
        ]
        about = first.loc[method]
        counts = [
            f"{value:,.0f}" if pd.notna(value) else ""
            for value in map(about.get, ("parameters", "training_steps", "training_seconds"))
        ]
        seconds = rows[rows.method == method].get("seconds_per_scan", pd.Series([np.nan])).mean()
        counts.append("" if pd.isna(seconds) else f"{seconds:.1f}")
        subjects = rows.subject[rows.method == method].nunique()
        lines.append(
            {
                "method": method,
                "cells": cells,
                "counts": [*counts, subjects],
                "improving": str(about.get("still_improving")) == "True",
            }
        )
    return {"headings": [each[2] for each in columns], "lines": lines}


def _twins(member: dict[str, Any], entries: dict[str, dict[str, Any]]) -> list[str]:
    """The main table's entries that differ from a sweep's member only in what is swept, or in the data's amount."""

    def fixed(entry: dict[str, Any]) -> dict[str, Any]:
        settings = entry["spec"] | {key: entry[key] for key in _OPTIONS_THAT_MATTER}
        return {key: value for key, value in settings.items() if key not in member["swept"]}

    return [label for label, entry in entries.items() if not entry["sweep"] and fixed(entry) == fixed(member)]


def _members(name: str, rows: pd.DataFrame, entries: dict[str, dict[str, Any]]) -> tuple[pd.DataFrame, list[str]]:
    """The rows of one sweep of a network and of its twins, with where each lies on the graph; and the twins."""
    own = [label for label in rows.method.unique() if entries.get(label, {}).get("sweep") == name]
    twins = [label for label in _twins(entries[own[0]], entries) if label in set(rows.method)]
    key, *others = [key for key in entries[own[0]]["swept"] if key != "repeat"] or ["repeat"]
    part = rows[rows.method.isin(own + twins)]
    values = {label: entries[label] | entries[label]["spec"] | entries[label]["swept"] for label in own + twins}
    value = pd.Series([values[label].get(key) for label in part.method], part.index, object)
    if key in ("subjects", "realisations"):
        key, value = "training images", part.training_images
    series = [" ".join(f"{other}={values[label].get(other)}" for other in others) for label in part.method]
    return part.assign(key=key, value=value, series=series), twins


def graphs(rows: pd.DataFrame, swept: pd.DataFrame, entries: dict[str, dict[str, Any]]) -> Iterator[tuple[str, str]]:
    """Captions and pictures. `swept` has the rows of sweeps, and `entries` the study's denoisers."""
    of_networks = {
        entry["sweep"]
        for entry in entries.values()
        if getattr(all_methods()[entry["spec"]["method"]], "validates", False)
    }
    paths = swept[~swept.sweep.isin(of_networks)]
    if "hot lesions" in set(rows.region):
        caption = "The whole brain against the hot lesions. Lower NRMSE and higher MSSIM are better."
        yield caption, embed.of_figure(plots.brain_against_lesions(rows, paths))
    if rows.realisations.min() > 1:
        caption = (
            "Bias against standard deviation, corrected for the number of realisations. NRMSE is the distance from 0."
        )
        yield caption, embed.of_figure(plots.bias_against_deviation(rows, paths))
    members: dict[str, pd.DataFrame] = {}
    retrained: dict[str, pd.DataFrame] = {}
    for name in swept.sweep[swept.sweep.isin(of_networks)].unique():
        part, twins = _members(name, pd.concat([rows, swept], ignore_index=True), entries)
        if part.key.iloc[0] == "repeat" and twins:
            retrained |= dict.fromkeys(twins[:1], part)
        else:
            members[name] = part
    if rows.parameters.nunique() > 1 or retrained:
        caption = "Error against the size of the network." + " Bars span its retrainings." * bool(retrained)
        yield caption, embed.of_figure(plots.against_parameters(rows, retrained))
    if members:
        yield "Sweeps, with the entry of the table that they vary.", embed.of_figure(plots.sweeps(members))
