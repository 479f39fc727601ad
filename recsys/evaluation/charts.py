"""The report's charts, each as inline SVG."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, ScalarFormatter

from recsys.compute.statistics import calibration_bins
from recsys.evaluation.differences import Difference
from recsys.evaluation.figures import TOP, Outcomes, mean, precision_and_recall

BLUE, ORANGE, GREEN = "#2563b8", "#d9730d", "#1b8a5a"
GREY, PALE, INK = "#7b8494", "#a9c4ea", "#1f2733"
_LINES: dict[str, dict[str, Any]] = {
    "bundle": {"color": BLUE, "linewidth": 2, "zorder": 3},
    "other": {"color": ORANGE, "linewidth": 1.6},
}
_BASELINES = [
    {"color": GREY, "linestyle": "--"},
    {"color": GREEN, "linestyle": ":"},
    {"color": INK, "linestyle": "-."},
]
_STAGES = {"retrieve": BLUE, "filter": GREY, "score": GREEN, "ensemble": ORANGE}
_VERDICTS = {"better": GREEN, "worse": "#c2372f"}
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text, in the page's font
    "text.parse_math": False,
    "font.size": 9.5,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": "#c5cbd5",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e9ecf1",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.0,
}
_WIDTH, _HEIGHT = 3.9, 3.5  # inches: legible at a phone's width
_MOST_POINTS = 400
_LEAST_IN_BIN = 10  # for the calibration curve to pass through it
_LONGEST_LABEL = 30


@contextmanager
def chart_style() -> Iterator[None]:
    """Charts are drawn inside this block, whatever the user's own matplotlib settings are."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        yield


def precision_recall(
    systems: Mapping[str, Outcomes], thresholds: Mapping[str, float], target: float | None
) -> str:
    axes = _axes("Recall", "Precision")
    scored = {name: outcomes for name, outcomes in systems.items() if "score" in outcomes.columns}
    for name, outcomes, style in _styled(scored):
        _, precision, recall = precision_and_recall(outcomes)
        shown = np.linspace(0, len(recall) - 1, min(len(recall), _MOST_POINTS)).round().astype(int)
        axes.plot(recall[shown], precision[shown], label=name, **style)
    own = systems["bundle"]
    levels, precision, recall = precision_and_recall(own)
    dots: dict[str, Any] = {"linestyle": "", "color": INK, "zorder": 4, "clip_on": False}
    for (name, level), marker in zip(thresholds.items(), "os^", strict=False):
        if reached := int((levels >= np.float32(level)).sum()):
            point = recall[reached - 1], precision[reached - 1]
            axes.plot(*point, marker=marker, markerfacecolor="white", label=name, **dots)
    if "matched" in own.columns and own["matched"].any():
        right = own["right"][own["matched"]]
        point = right.sum() / own.wanted.sum(), right.mean()
        axes.plot(*point, marker="*", markersize=9, label="matches made", **dots)
    if target is not None:
        axes.axhline(target, color=INK, linewidth=0.6, label="target")
    floor = max(0, axes.dataLim.y0 - 0.05)
    widest = max(0.05, axes.dataLim.x1 if target is None else 1)
    axes.set(xlim=(0, min(1, 1.1 * widest)), ylim=(floor, 1 + 0.03 * (1 - floor)))
    return _svg(axes, legend=True)


def reliability(systems: Mapping[str, Outcomes]) -> str:
    axes = _axes("Stated probability", "Share that were right")
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, label="perfect")
    for name, outcomes, style in _styled(systems):
        if "probability" in outcomes.columns:
            cases, said, right = calibration_bins(outcomes["probability"], outcomes["right"])
            joined = np.where(cases >= _LEAST_IN_BIN, right, np.nan)
            axes.plot(said, joined, color=style["color"], linewidth=1.2, label=name)
            areas = 8 + 250 * cases / cases.sum()
            axes.scatter(said, right, areas, style["color"], alpha=0.7, linewidths=0, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1.03))
    return _svg(axes, legend=True)


def hits(systems: Mapping[str, Outcomes]) -> str:
    axes, depths = _axes("Length of the list", "Hit rate"), np.arange(1, TOP + 1)
    for name, outcomes, style in _styled(systems):
        ranks = outcomes.ranks
        axes.plot(depths, [mean(ranks <= depth) for depth in depths], label=name, **style)
    axes.set(xticks=depths, xlim=(1, TOP), ylim=(0, None))
    return _svg(axes, legend=True)


def slices(values: Mapping[str, Mapping[str, float]], title: str) -> str:
    """One figure, by system and then by slice."""
    axes, width = _axes("", title), 0.8 / len(values)
    names = list(values["bundle"])
    for place, (system, own, style) in enumerate(_styled(values)):
        positions = np.arange(len(names)) + (place + 0.5) * width - 0.4
        heights = [own[name] for name in names]
        drawn = axes.bar(positions, heights, 0.9 * width, color=style["color"], label=system)
        axes.bar_label(drawn, fmt="{:.2f}", padding=2, fontsize=7.5)
    axes.set_xticks(range(len(names)), names)
    axes.set_ylim(0, max(0.01, 1.08 * axes.dataLim.y1))
    axes.grid(False, axis="x")
    return _svg(axes, legend=True)


def retrievers(recall: Mapping[str, float], sole: Mapping[str, float]) -> str:
    names = sorted(recall, key=lambda name: -recall[name])
    axes = _rows(names, "Wanted products proposed")
    drawn = axes.barh(range(len(names)), [recall[n] for n in names], color=PALE, label="proposed")
    axes.barh(range(len(names)), [sole[n] for n in names], color=BLUE, label="by no other")
    axes.bar_label(drawn, [f"{recall[n]:.0%} ({sole[n]:.0%})" for n in names], padding=3)
    axes.set(xlim=(0, 1.6), xticks=[0, 0.5, 1])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _svg(axes, legend=True)


def importance(losses: Mapping[str, float], metric: str) -> str:
    axes = _rows(list(losses), f"Loss of {metric}")
    drawn = axes.barh(range(len(losses)), list(losses.values()), color=BLUE)
    axes.bar_label(drawn, [f"{loss:.3f}" * (loss >= 0.0005) for loss in losses.values()], padding=3)
    axes.margins(x=0.3)
    return _svg(axes)


def stages(seconds: Mapping[tuple[str, str], float]) -> str:
    axes = _rows([label for _, label in seconds], "µs of CPU for a query")
    for stage, colour in _STAGES.items():
        own = {row: 1e6 * seconds[step] for row, step in enumerate(seconds) if step[0] == stage}
        if own:
            label = f"{stage} {sum(own.values()):,.0f}"
            drawn = axes.barh(list(own), list(own.values()), color=colour, label=label)
            axes.bar_label(drawn, fmt="{:,.1f}", padding=3)
    axes.margins(x=0.2)
    return _svg(axes, legend=True, columns=4)


def blend(weight: Callable[[np.ndarray], np.ndarray]) -> str:
    axes = _axes("Times that a pair was shown", "Weight of its approval rate")
    attempts = np.geomspace(1, 10_000, 200)
    axes.plot(attempts, weight(attempts), **_LINES["bundle"])
    axes.set(xscale="log", xlim=(1, 10_000), ylim=(0, 1.03))
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.minorticks_off()
    return _svg(axes)


def intervals(rows: Sequence[tuple[str, Difference, str]]) -> str:
    """Each figure's title, difference and verdict."""
    axes = _rows([title for title, _, _ in rows], "bundle − other")
    axes.axvline(0, color=INK, linewidth=0.8)
    for row, (_, each, verdict) in enumerate(rows):
        colour = _VERDICTS.get(verdict, GREY)
        axes.plot([each.low, each.high], [row, row], color=colour, linewidth=2)
        axes.plot(each.difference, row, "o", color=colour)
    return _svg(axes)


def _styled(systems: Mapping[str, Any]) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    spare = cycle(_BASELINES)
    return ((name, each, _LINES.get(name) or next(spare)) for name, each in systems.items())


def _axes(across: str, up: str, height: float = _HEIGHT) -> Axes:
    return Figure((_WIDTH, height), layout="constrained").add_subplot(xlabel=across, ylabel=up)


def _rows(labels: Sequence[str], across: str) -> Axes:
    axes = _axes(across, "", 1.1 + 0.21 * max(len(labels), 6))
    short = [
        each if len(each) <= _LONGEST_LABEL else each[:_LONGEST_LABEL] + "…" for each in labels
    ]
    axes.set_yticks(range(len(labels)), short)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.grid(False, axis="y")
    return axes


def _svg(axes: Axes, *, legend: bool = False, columns: int = 3) -> str:
    figure, text = axes.get_figure(root=True), io.StringIO()
    assert figure is not None
    if legend:
        figure.legend(loc="outside lower center", ncols=columns)
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    return "<svg" + text.getvalue().partition("<svg")[2]
