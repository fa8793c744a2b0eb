"""Tables and figures."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from lowpet.atomic import atomic

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def write_table(table: pd.DataFrame, path: Path) -> None:
    with atomic(path) as partial:
        table.to_csv(partial, index=False, float_format="%.6g")


def write_figure(figure: Figure, path: Path) -> None:
    with atomic(path) as partial:
        figure.savefig(partial)
