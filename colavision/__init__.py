"""Answer questions about images and video with a panel of vision-language models."""

from typing import Any

from colavision.errors import ColaError

__all__ = ["Cola", "ColaError"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` and `score` start quickly.
    if name == "Cola":
        from colavision.api import Cola

        return Cola
    raise AttributeError(f"module 'colavision' has no attribute {name!r}")
