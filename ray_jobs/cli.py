"""The `colavision` command. Each subcommand is the function of its job script."""

from ray_jobs.options import run


def main() -> None:
    run()


if __name__ == "__main__":
    main()
