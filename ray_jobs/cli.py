"""The `colavision` command. Each subcommand is the function of its job script."""

from ray_jobs.answer_questions import answer
from ray_jobs.ask_question import ask
from ray_jobs.assemble_mmicl import assemble_mmicl
from ray_jobs.build_mic import build_mic
from ray_jobs.calibrate_pool import calibrate
from ray_jobs.evaluate_answers import evaluate
from ray_jobs.extract_clues import extract
from ray_jobs.options import run
from ray_jobs.run_sweep import sweep
from ray_jobs.score_predictions import score
from ray_jobs.show_saliency import saliency
from ray_jobs.train_cola import train
from ray_jobs.train_mmicl import train_mmicl

COMMANDS = (
    ask,
    answer,
    extract,
    evaluate,
    score,
    calibrate,
    train,
    sweep,
    saliency,
    build_mic,
    assemble_mmicl,
    train_mmicl,
)


def main() -> None:
    run(*COMMANDS)


if __name__ == "__main__":
    main()
