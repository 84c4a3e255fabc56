import sys

import pytest

from ray_jobs.cli import main


@pytest.fixture
def colavision(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["colavision", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return run
