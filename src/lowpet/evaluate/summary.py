"""Scores over subjects."""

import numpy as np
import pandas as pd
from scipy import stats


def half_interval(values: pd.Series) -> float:
    """Half of the 95 % confidence interval of the mean, by Student's t; NaN for a single value."""
    count = values.count()
    return float(stats.t.ppf(0.975, count - 1) * values.std() / np.sqrt(count)) if count > 1 else np.nan


def ranked(rows: pd.DataFrame) -> pd.DataFrame:
    """From the rows of one level and reference: a row for each method, the lowest brain NRMSE first.

    Columns are (score, region, "mean" or "half"). `fall_percent` is by how much the NRMSE is below that of the plain
    reconstruction of the same subject or, where there is none, of `osem-2d`.
    """
    plain = (
        rows[rows.method == ("plain" if "plain" in set(rows.method) else "osem-2d")]
        .set_index(["subject", "region"])
        .nrmse_percent
    )
    before = plain.reindex(pd.MultiIndex.from_frame(rows[["subject", "region"]])).to_numpy()
    scores = [name for name in rows.columns if name.endswith(("_percent", "_auc", "mssim"))] + ["fall_percent"]
    wide = rows.assign(fall_percent=100 * (1 - rows.nrmse_percent / before))
    wide = wide.pivot(index=["method", "subject"], columns="region", values=scores).astype(float)
    groups = wide.groupby("method")
    table = pd.concat({"mean": groups.mean(), "half": groups.agg(half_interval)}, axis=1).reorder_levels(
        [1, 2, 0], axis=1
    )
    return table.sort_index(axis=1).sort_values(("nrmse_percent", "brain", "mean"))


def unbiased(rows: pd.DataFrame) -> pd.DataFrame:
    """Bias and standard deviation as they would be with many realisations. With few, noise counts as bias."""
    variance = rows.std_percent**2 * rows.realisations / (rows.realisations - 1).clip(lower=1)
    return rows.assign(std_percent=np.sqrt(variance), bias_percent=np.sqrt((rows.nrmse_percent**2 - variance).clip(0)))
