"""The commands, Python and links that the docs show."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from colavision import examples
from colavision.clues.session import InProcess
from colavision.config.loading import preset_names
from ray_jobs.cli import COMMANDS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The other pages' commands train or need a benchmark's files, and their jobs have tests of their own.
RUN = ["README.md", "docs/answering.md", "docs/default.md", "docs/evaluation.md"]


def commands(page):
    lines = re.findall(r"^colavision (.*)", page.read_text().replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines if "..." not in line]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    app = typer.Typer()
    for function in COMMANDS:
        app.command()(function)
    for name, *arguments in commands(page):
        config = typer.main.get_command(app).commands[name].make_context(name, arguments).params.get("config")
        assert config is None or config in preset_names() or config.endswith(".yaml")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", RUN)
def test_the_commands_run_on_the_tiny_preset(page, colavision, tmp_path, monkeypatch):
    shutil.copytree(examples.QUESTIONS.parent, tmp_path, dirs_exist_ok=True)
    shutil.copytree(examples.QUESTIONS.parent, tmp_path / "colavision/examples")
    rows = examples.QUESTIONS.read_text()
    (tmp_path / "labelled.jsonl").write_text(rows + rows.replace('"id": "', '"id": "again-'))
    (tmp_path / "predictions.csv").write_text("id,prediction\nastronaut-1,astronaut\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLAVISION_CONFIG", "tiny")
    monkeypatch.setenv("COLAVISION_CACHE", str(tmp_path.parent / "docs-cache"))
    monkeypatch.setattr("actors.extraction._on_ray", InProcess())  # a pool for each round would take minutes
    for command in commands(ROOT / page):
        if command[0] not in ("train", "sweep") and "--dataset" not in command and "default-cpu" not in command:
            status, _, err = colavision(*command)
            assert status == (1 if command[0] == "score" else 0), err  # most of its predictions are missing
    for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(code, {})
