"""Charts as SVG, to stand inside a page."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from colavision.reports.summary import Report

BLUE, ORANGE, GREY = "#2557d6", "#c2570c", "#667085"

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "colavision",  # the same data gives the same file
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c8cdd6",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceef2",
    "legend.frameon": False,
    **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color", "text.color"), GREY),
}


@contextmanager
def chart(x_label: str, y_label: str) -> Iterator[tuple[Any, io.StringIO]]:
    """Axes to draw on, and the buffer that holds their SVG after the block."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):
        figure, svg, document = Figure(figsize=(5.6, 3.2), layout="constrained"), io.StringIO(), io.StringIO()
        yield figure.add_subplot(xlabel=x_label, ylabel=y_label), svg
        figure.savefig(document, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        svg.write("<svg" + document.getvalue().partition("<svg")[2])


def coverage_plot(curve: list[Report]) -> str:
    with chart("rows kept, surest first (%)", "score of the rows kept") as (axes, svg):
        axes.plot([it["coverage"] for it in curve], [it["score"] for it in curve], "o-", color=BLUE, markersize=3)
        axes.axhline(curve[-1]["score"], color=GREY, linestyle="--", linewidth=1, label="all rows")
        axes.set_xlim(0, 102)
        axes.legend()
    return svg.getvalue()


def cascade_plot(curve: list[Report]) -> str:
    with chart("model seconds a row", "score") as (axes, svg):
        axes.plot([it["seconds"] for it in curve], [it["score"] for it in curve], "o-", color=BLUE, markersize=3)
        axes.plot(curve[-1]["seconds"], curve[-1]["score"], "o", color=ORANGE, label="every stage on every row")
        axes.set_xlim(left=0)
        axes.legend()
    return svg.getvalue()


def training_plot(training: dict[str, list]) -> str:
    with chart("step", "loss") as (axes, svg):
        for key, label, color in (("loss", "training", BLUE), ("validation", "validation", ORANGE)):
            if points := training.get(key):
                axes.plot(*zip(*points, strict=True), color=color, label=label, marker="." if len(points) < 30 else "")
                axes.legend()
    return svg.getvalue()
