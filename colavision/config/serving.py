"""The settings of the server."""

from colavision.config.models import Settings


class ServeSettings(Settings):
    pass
