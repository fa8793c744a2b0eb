"""Tables and figures."""

from pathlib import Path

lazy import pandas as pd
lazy from matplotlib.figure import Figure

from lowpet.runtime.atomic import atomic


def read_table(path: Path) -> pd.DataFrame:
    """One of ours. Names stay text, even 007 or NA."""
    text = dict.fromkeys(["subject", "level", "method", "sweep", "setting"], str)
    return pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])


def write_table(table: pd.DataFrame, path: Path) -> None:
    with atomic(path) as partial:
        table.to_csv(partial, index=False, float_format="%.6g")


def write_figure(figure: Figure, path: Path) -> None:
    with atomic(path) as partial:
        figure.savefig(partial)
