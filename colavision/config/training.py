"""The settings of a training run."""

from colavision.config.models import Settings


class TrainSettings(Settings):
    pass
