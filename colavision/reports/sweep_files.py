"""A sweep's table, in the terminal and in its folder, with the plots and the best config."""

import csv
import io
import json
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from colavision import storage
from colavision.config import Config
from colavision.config.loading import config_yaml
from colavision.outputs.predictions import keep_as_text
from colavision.reports.page import templates
from colavision.reports.summary import Report
from colavision.reports.sweep_plots import cost_plot, score_plot
from colavision.reports.terminal import describe_interval, printable, two_decimals

_COUNTS = ("seconds", "failed_rows", "expert_calls", "other_calls")


def write_sweep(report: Report, best: Config, folder: str) -> None:
    scores, cost = score_plot(report), cost_plot(report)
    context = {"tables": _tables(report), "remarks": _remarks(report), "score_plot": scores.svg, "cost_plot": cost.svg}
    files = {
        "best.yaml": config_yaml(best).encode(),
        "sweep.json": json.dumps(report, indent=2).encode() + b"\n",
        "sweep.html": templates().get_template("sweep.html").render(report | context).encode(errors="replace"),
        "trials.csv": _csv(report).encode("utf-8-sig", errors="replace"),
        "scores.png": scores.png,
        "cost.png": cost.png,
    }
    for name, content in files.items():
        with storage.replacing(f"{folder}/{name}") as file:
            file.write(content)


def print_sweep(report: Report) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 400  # a file or pipe gets whole lines
    for title, header, rows in _tables(report):
        console.print(printable(title))
        grid = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        for place, name in enumerate(header):
            grid.add_column(printable(name), justify="left" if place == 1 else "right", overflow="fold")
        for row in rows:
            grid.add_row(*map(printable, row))
        console.print(grid)
    for remark in _remarks(report):
        console.print(printable(remark), soft_wrap=True)
    console.print(printable(report["verdict"]), style="bold", soft_wrap=True)


def has_failures(report: Report) -> bool:
    return any(it["status"] == "failed" or it.get("failed_rows") for it in _all_trials(report))


def _all_trials(report: Report) -> list[Report]:
    return report["trials"] + (report["confirmation"]["trials"] if report["confirmation"] else [])


def _tables(report: Report) -> list[tuple[str, list[str], list[list[str]]]]:
    """The title, header and rows of the sweep's table, and of the confirmation's."""
    numbers = {trial["name"]: str(number) for number, trial in enumerate(report["trials"], 1)}
    tables = []
    for title, table in (("Trials", report), ("Confirmation", report["confirmation"])):
        if not table:
            continue
        files = [file["name"] for file in table["files"]] if len(table["files"]) > 1 else []
        header = ["", "trial", *files, table["metric"], "95% interval", "gain", "seconds a row", "expert calls"]
        rows = []
        for trial in table["trials"]:
            cells = [""] * len(files) + [trial["status"], "", "", "", ""]
            if not trial["problem"]:
                cells = [two_decimals(trial["by_file"][name]["score"]) for name in files]
                cells += [two_decimals(trial["score"]), describe_interval(trial["interval"]), _gain(trial["gain"])]
                cells += [f"{trial['seconds']:.3f}", f"{trial['expert_calls']:,}"]
            rows.append([numbers[trial["name"]], trial["name"], *cells])
        sizes = ", ".join(f"{file['name']} ({file['rows']:,} rows)" for file in table["files"])
        tables.append((f"{title} on {sizes}", header, rows))
    return tables


def _gain(gain: Report | None) -> str:
    if not gain or gain["score"] is None:
        return ""
    return f"{gain['score']:+.2f}" + (" ({:+.2f} to {:+.2f})".format(*gain["interval"]) if gain["interval"] else "")


def _remarks(report: Report) -> list[str]:
    trials = _all_trials(report)
    remarks = [f"{it['name']} {it['problem']}" for it in trials if it["problem"]]
    if flawed := [it for it in trials if it.get("failed_rows")]:
        worst = max(flawed, key=lambda it: it["failed_rows"])
        remarks.append(
            f"{len(flawed)} trial(s) have failed rows, which count as wrong. {worst['name']} has "
            f"{worst['failed_rows']:,}. The first: {worst['first_error']}"
        )
    before, during = sum(report["extracted"].values()), sum(it.get("expert_calls", 0) for it in trials)
    return [*remarks, *report["notes"], f"Expert calls: {before:,} in the extraction, and {during:,} in the trials."]


def _csv(report: Report) -> str:
    def estimate(name: str, of: Report | None) -> dict[str, Any]:
        low, high = (of or {}).get("interval") or (None, None)
        return {name: (of or {}).get("score"), f"{name}_low": low, f"{name}_high": high}

    rows = []
    for number, trial in enumerate(report["trials"], 1):
        row = {"trial": number, **trial["settings"], **estimate("score", trial), **estimate("gain", trial.get("gain"))}
        for file in report["files"] if len(report["files"]) > 1 else []:
            row |= estimate(f"score on {file['name']}", trial.get("by_file", {}).get(file["name"]))
        rows.append(row | {key: trial.get(key) for key in (*_COUNTS, "status", "problem")})
    settings = [key for trial in report["trials"] for key in trial["settings"]]
    columns = dict.fromkeys(["trial", *settings, *rows[0]])
    writer = csv.writer(text := io.StringIO())
    writer.writerow(map(keep_as_text, columns))
    writer.writerows([keep_as_text(row.get(name)) for name in columns] for row in rows)
    return text.getvalue()
