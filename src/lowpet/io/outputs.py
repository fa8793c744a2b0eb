"""Tables and figures."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from lowpet.atomic import atomic

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def read_table(path: Path) -> pd.DataFrame:
    """One of ours. Names stay text, even 007 or NA."""
    import pandas as pd

    text = dict.fromkeys(["subject", "level", "method", "sweep", "setting"], str)
    return pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])


def write_table(table: pd.DataFrame, path: Path) -> None:
    with atomic(path) as partial:
        table.to_csv(partial, index=False, float_format="%.6g")


def write_figure(figure: Figure, path: Path) -> None:
    with atomic(path) as partial:
        figure.savefig(partial)
