"""The report as one HTML file that loads nothing from elsewhere."""

import json
from functools import cache

import jinja2
import yaml

from colavision.reports import plots
from colavision.reports.gallery import THUMBNAILS, gallery_data
from colavision.reports.summary import Comparison, Report
from colavision.reports.terminal import describe_interval, describe_rows, two_decimals


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("colavision.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"two": two_decimals, "interval": describe_interval}
    return environment


def render_page(report: Report, comparison: Comparison) -> str:
    # With no "<" left in it, nothing in the data can end its element.
    data = json.dumps(gallery_data(comparison), ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c")
    tops = [(it["interval"] or [it["score"]])[-1] for it in report["methods"]]
    context = {
        "counts": describe_rows(report),
        "scale": max([100, *tops]),
        "coverage_plot": report["confidence"] and plots.coverage_plot(report["confidence"]["coverage"]),
        "cascade_plot": report["cascade"] and plots.cascade_plot(report["cascade"]),
        "training_plot": report["training"] and plots.training_plot(report["training"]),
        "config_text": yaml.safe_dump(report["config"], sort_keys=False, allow_unicode=True),
        "gallery": data,
        "thumbnails": THUMBNAILS,
    }
    return templates().get_template("report.html").render(report | context)
