"""Graphs of scores and of training. `rows` are those of one level and reference."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lowpet.evaluate.summary import unbiased

_NAMES = {"nrmse_percent": "NRMSE (%)", "mssim": "MSSIM", "bias_percent": "bias (%)", "std_percent": "deviation (%)"}


def _styles(labels: Iterable[str]) -> dict[str, dict[str, Any]]:
    """The same for a method in every graph of a level."""
    looks = (
        {"color": colour, "marker": marker} for marker in cycle("osD^vP") for colour in colormaps["tab10"](range(10))
    )
    return dict(zip(dict.fromkeys(labels), looks, strict=False))


def _panels(count: int, across: int, size: tuple[float, float], legend: bool = False) -> tuple[Figure, list[Axes]]:
    across = min(across, count)
    down = -(-count // across)
    figure = Figure((size[0] * across + 2.6 * legend, size[1] * down), dpi=100, layout="constrained")
    panels = [figure.add_subplot(down, across, number + 1) for number in range(count)]
    for axes in panels:
        axes.grid(alpha=0.25)
    return figure, panels


def _legend(figure: Figure) -> Figure:
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(), entries, loc="outside right upper", fontsize=8, ncols=1 + len(entries) // 28, frameon=False
    )
    return figure


def _trade_off(axes: Axes, rows: pd.DataFrame, paths: pd.DataFrame, x: tuple[str, str], y: tuple[str, str]) -> None:
    """A point for each method and a line for each path, at the means over subjects. An axis is (score, region)."""

    def means(part: pd.DataFrame, by: str) -> pd.DataFrame:
        values = {
            name: part[part.region == region].groupby(by, sort=False)[score].mean()
            for name, (score, region) in {"x": x, "y": y}.items()
        }
        return pd.DataFrame(values)

    points = means(rows, "method")
    for label, style in _styles(rows.method).items():
        axes.plot(points.x[label], points.y[label], linestyle="", label=label, zorder=3, **style)
    for (name, part), dash in zip(paths.groupby("sweep", sort=False), cycle(["-", "--", ":", "-."]), strict=False):
        line = means(part, "setting")
        first, last = line.index[0], line.index[-1].rpartition("=")[2]
        axes.plot(line.x, line.y, dash, marker=".", color="0.35", linewidth=1, label=f"{name}: {first} to {last}")
    axes.set(xlabel=f"{x[1]}: {_NAMES[x[0]]}", ylabel=f"{y[1]}: {_NAMES[y[0]]}")


def brain_against_lesions(rows: pd.DataFrame, paths: pd.DataFrame) -> Figure:
    """`paths` are sweeps of a filter's strength, or of iterations. Those that lack some subjects are left out."""
    paths = paths.groupby("sweep").filter(lambda part: set(part.subject) == set(rows.subject))
    figure, panels = _panels(2, 2, (4.8, 4.8), legend=True)
    for axes, score in zip(panels, ("nrmse_percent", "mssim"), strict=True):
        _trade_off(axes, rows, paths, (score, "brain"), (score, "hot lesions"))
    return _legend(figure)


def bias_against_deviation(rows: pd.DataFrame, paths: pd.DataFrame) -> Figure:
    """Over the subjects that all paths have."""
    subjects = sorted(set(rows.subject).intersection(*(part.subject for _, part in paths.groupby("sweep"))))
    rows, paths = (unbiased(part[part.subject.isin(subjects)]) for part in (rows, paths))
    regions = [region for region in ("brain", "hot lesions") if region in set(rows.region)]
    figure, panels = _panels(len(regions), 2, (4.8, 4.8), legend=True)
    for axes, region in zip(panels, regions, strict=True):
        _trade_off(axes, rows, paths, ("bias_percent", region), ("std_percent", region))
    figure.suptitle(subjects[0] if len(subjects) == 1 else f"mean of {len(subjects)} subjects", fontsize=10)
    return _legend(figure)


def against_parameters(rows: pd.DataFrame, retrained: dict[str, pd.DataFrame]) -> Figure:
    """`retrained` has, for some methods, the rows of all their trainings; the bar spans those."""
    styles, rows = _styles(rows.method), rows[rows.parameters.notna()]
    regions = [region for region in ("brain", "hot lesions") if region in set(rows.region)]
    figure, panels = _panels(len(regions), 2, (4.8, 4.4), legend=True)
    for axes, region in zip(panels, regions, strict=True):
        for label, part in rows[rows.region == region].groupby("method", sort=False):
            count, style = part.parameters.iloc[0], styles[str(label)]
            axes.plot(count, part.nrmse_percent.mean(), linestyle="", label=label, **style)
            if (again := retrained.get(str(label))) is not None:
                means = again[again.region == region].groupby("method").nrmse_percent.mean()
                axes.plot([count] * 2, [means.min(), means.max()], marker="_", markersize=14, color=style["color"])
        axes.set(xscale="log", xlabel="parameters", ylabel=f"{region}: NRMSE (%)")
    return _legend(figure)


def sweeps(members: dict[str, pd.DataFrame]) -> Figure:
    """A panel for each sweep. Its rows have `value`, `series` and the `key` swept; bars span the retrainings."""
    figure, panels = _panels(len(members), 3, (4.0, 3.0))
    for axes, (name, rows) in zip(panels, members.items(), strict=True):
        numeric = all(isinstance(value, int | float) for value in rows.value)
        rows = rows.sort_values("value") if numeric else rows.assign(value=rows.value.map(str))
        for (region, series), part in rows[rows.region != "cold lesions"].groupby(["region", "series"]):
            trainings = part.groupby(["value", "method"], sort=False).nrmse_percent.mean().groupby("value", sort=False)
            mean, extremes = trainings.mean(), [trainings.mean() - trainings.min(), trainings.max() - trainings.mean()]
            axes.errorbar(
                mean.index,
                mean,
                np.abs(extremes),
                marker="o",
                capsize=3,
                linestyle="-" if numeric else "",
                label=f"{region} {series}",
            )
        if numeric and 0 < 10 * rows.value.min() < rows.value.max():
            axes.set_xscale("log")
            axes.minorticks_off()
        if numeric:
            axes.set_xticks(ticks := sorted(set(rows.value)), [f"{tick:g}" for tick in ticks])
        axes.set(title=name, xlabel=rows.key.iloc[0], ylabel="NRMSE (%)")
        axes.legend(fontsize=7)
    return figure


def learning_curves(histories: dict[str, list[dict[str, float]]]) -> Figure:
    figure, panels = _panels(len(histories), 5, (2.5, 2.1))
    for axes, (name, history) in zip(panels, histories.items(), strict=True):
        table = pd.DataFrame(history)
        axes.plot(table.step, table.validation, ".-", label="validation")
        axes.plot(table.step, table.training, color="0.6", label="training")
        for step in table.step[table.stage.diff(-1) < 0] if "stage" in table else []:
            axes.axvline(step, color="0.3", linestyle=":")
        axes.set_title(name, fontsize=8)
        axes.tick_params(labelsize=7)
    panels[0].legend(fontsize=7)
    return figure


def profiles(lines: dict[str, np.ndarray], reference: np.ndarray | None, voxel_mm: float, units: str) -> Figure:
    """Each method's values along one line, over the reference's."""
    figure, panels = _panels(len(lines), 4, (3.1, 1.9))
    for axes, (name, line) in zip(panels, lines.items(), strict=True):
        x_mm = voxel_mm * np.arange(len(line))
        if reference is not None:
            axes.fill_between(x_mm, reference, color="0.82")
            axes.set_ylim(-0.05 * reference.max(), 1.5 * reference.max() or 1)
        axes.plot(x_mm, line, linewidth=1)
        axes.set_title(name, fontsize=8)
        axes.tick_params(labelsize=7)
    figure.supxlabel("left to right (mm)", fontsize=9)
    figure.supylabel(units, fontsize=9, parse_math=False)
    return figure


def count_rates(rows: list[list[float]]) -> Figure:
    """From rows of start in s, and prompts and delayeds per second."""
    figure, (axes,) = _panels(1, 1, (4.0, 2.4))
    start_s, *rates = np.array(rows).T
    for rate, label in zip(rates, ("prompts", "delayeds"), strict=True):
        axes.plot(start_s, rate / 1000, ".-", label=label)
    axes.set(xlabel="time (s)", ylabel="1,000 counts per s", ylim=(0, None))
    axes.legend(fontsize=8)
    return figure


def kernels(learned: dict[str, list[np.ndarray]]) -> Figure:
    shown = [(name, kernel) for name, each in learned.items() for kernel in each]
    figure, panels = _panels(len(shown), 5, (2.5, 2.3))
    for axes, (name, kernel) in zip(panels, shown, strict=True):
        limit = float(np.abs(kernel).max())
        figure.colorbar(axes.imshow(kernel.T, "RdBu_r", vmin=-limit, vmax=limit, origin="lower"), shrink=0.8)
        axes.set_title(f"{name}: {kernel.sum():.2f}", fontsize=9)
        axes.axis("off")
    return figure
