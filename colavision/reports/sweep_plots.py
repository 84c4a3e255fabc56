"""A sweep's two charts, each as SVG for its page and as PNG."""

import io
import textwrap
from collections import defaultdict
from typing import Any, NamedTuple

from colavision.reports.plots import BLUE, GREY, ORANGE, chart
from colavision.reports.summary import Report
from colavision.reports.sweep import trial_name

_COLORS = (BLUE, ORANGE, "#13753f", "#8a3ffc", "#b42318", "#0e8a9c", "#9a7b00", GREY)
_WHISKERS = {"markersize": 4, "elinewidth": 1, "capsize": 2}


class Plot(NamedTuple):
    svg: str
    png: bytes


def score_plot(report: Report) -> Plot:
    """Lines along the grid's last axis, or else one row for each trial. Whiskers are 95% intervals."""
    trials, axis = _scored(report), report["axis"]
    lines = defaultdict(list)
    for trial in trials.values():
        lines[trial_name({key: text for key, text in trial["settings"].items() if key != axis})].append(trial)
    label = f"{report['metric']}, with 95% interval"
    if axis and len(lines) <= len(_COLORS):
        places = list(dict.fromkeys(trial["settings"][axis] for trial in report["trials"]))
        with chart(axis, label) as (axes, svg):
            for at, (name, line) in enumerate(lines.items()):
                aside = (at - (len(lines) - 1) / 2) * min(0.06, 0.4 / len(lines))  # so that whiskers do not overlap
                across = [places.index(trial["settings"][axis]) + aside for trial in line]
                style = {"fmt": "o-", "color": _COLORS[at], "label": _short(name), **_WHISKERS}
                axes.errorbar(across, [trial["score"] for trial in line], _reach(line), **style)
            axes.set_xticks(range(len(places)), [_short(place) for place in places])
            axes.set_xlim(-0.4, len(places) - 0.6)
            if len(lines) > 1:
                axes.figure.legend(loc="outside upper center", ncols=3 if max(map(len, lines)) < 18 else 1)
            png = _png(axes)
    else:
        with chart(label, "") as (axes, svg):
            axes.figure.set_size_inches(7, max(2.4, 0.9 + 0.27 * len(trials)))
            for row, (number, trial) in enumerate(trials.items()):
                color = ORANGE if number == report["best"] + 1 else BLUE
                axes.errorbar(trial["score"], row, xerr=_reach([trial]), fmt="o", color=color, **_WHISKERS)
            axes.set_yticks(range(len(trials)), [f"{_short(it['name'])} ({number})" for number, it in trials.items()])
            axes.set_ylim(len(trials) - 0.5, -0.5)
            png = _png(axes)
    return Plot(svg.getvalue(), png)


def cost_plot(report: Report) -> Plot:
    trials = _scored(report)
    front: list[Report] = []
    for trial in sorted(trials.values(), key=lambda it: (it["seconds"], -it["score"])):
        if not front or trial["score"] > front[-1]["score"]:
            front.append(trial)
    with chart("model seconds a row", report["metric"]) as (axes, svg):
        steps = [it["seconds"] for it in front], [it["score"] for it in front]
        axes.step(*steps, where="post", color=GREY, linestyle="--", linewidth=1, label="best for its cost")
        for number, trial in trials.items():
            place, color = (trial["seconds"], trial["score"]), ORANGE if number == report["best"] + 1 else BLUE
            axes.errorbar(*place, _reach([trial]), fmt="o", color=color, ecolor="#c8cdd6", **_WHISKERS)
            axes.annotate(str(number), place, xytext=(4, 3), textcoords="offset points", fontsize=8)
        axes.margins(x=0.08)
        axes.figure.legend(loc="outside upper right")
        png = _png(axes)
    return Plot(svg.getvalue(), png)


def _scored(report: Report) -> dict[int, Report]:
    """By their number in the table."""
    return {number: trial for number, trial in enumerate(report["trials"], 1) if trial.get("score") is not None}


def _reach(trials: list[Report]) -> list[list[float]]:
    return [[abs(it["interval"][end] - it["score"]) if it["interval"] else 0 for it in trials] for end in (0, 1)]


def _short(text: str) -> str:
    return textwrap.shorten(text.replace("train.", ""), 56, placeholder="…")


def _png(axes: Any) -> bytes:
    axes.figure.savefig(png := io.BytesIO(), format="png", dpi=160, metadata={"Software": None})
    return png.getvalue()
