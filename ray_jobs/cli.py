"""The `colavision` command. Each subcommand is the function of its job script."""

from ray_jobs.answer_questions import answer
from ray_jobs.ask_question import ask
from ray_jobs.extract_clues import extract
from ray_jobs.options import run


def main() -> None:
    run(ask, extract, answer)


if __name__ == "__main__":
    main()
