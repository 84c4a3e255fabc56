"""A report as text on stdout."""

import re

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from colavision.reports.summary import Report


def print_report(report: Report) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 400  # a file or pipe gets whole lines

    def line(text: str, style: str = "") -> None:
        console.print(printable(text), style=style, soft_wrap=True)

    def table(header: list[str], rows: list[list[str]]) -> None:
        grid = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        for place, name in enumerate(header):
            grid.add_column(printable(name), justify="right" if place else "left", overflow="fold")
        for row in rows:
            grid.add_row(*map(printable, row))
        console.print(grid)

    line(f"{report['dataset'] or 'Questions'}: {describe_rows(report)} (data {report['data_hash']})")
    if methods := report["methods"]:
        rows = [[it["name"], two_decimals(it["score"]), describe_interval(it["interval"])] for it in methods]
        table(["method", report["metric"], "95% interval"], rows)
        if details := methods[0]["details"]:
            rows = [[key, *(two_decimals(it["details"].get(key)) for it in methods)] for key in details]
            table(["", *(it["name"] for it in methods)], rows)
    if usage := report.get("usage"):
        rows = [
            [name, f"{it['seconds']:.2f}", f"{it['computed']:,}", f"{it['cached']:,}"] for name, it in usage.items()
        ]
        table(["stage", "seconds", "computed", "cached"], rows)
    if sure := report["confidence"]:
        half, error = two_decimals(sure["surest_half"]), two_decimals(sure["calibration_error"])
        line(f"The surest half scores {half}. Expected calibration error: {error}.")
    if report["failed"]:
        line(f"Failed rows{' count as wrong' if methods else ''}. The first:", "red")
        for error in report["first_errors"]:
            line(f"  {error}")
    line(report["verdict"], "bold")


def describe_rows(report: Report) -> str:
    counts = ((report[key], key) for key in ("rows", "images", "labelled", "failed"))
    return ", ".join(f"{count:,} {name.removesuffix('s') if count == 1 else name}" for count, name in counts)


def describe_interval(interval: list[float] | None) -> str:
    return f"{interval[0]:.2f} to {interval[1]:.2f}" if interval else "too few images"


def two_decimals(score: float | None) -> str:
    return "n/a" if score is None else f"{score:.2f}"


def printable(text: str) -> Text:
    """Users' text may hold terminal escapes, and halves of characters."""
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text))
