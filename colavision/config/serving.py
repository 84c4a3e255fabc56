"""The settings of the server."""

from pydantic import Field

from colavision.config.models import Settings


class ServeSettings(Settings):
    max_pending: int = Field(64, ge=1)  # questions being answered or waiting; more get 429
    timeout: float = Field(300, gt=0)  # seconds for one request, its upload included
    max_body_megabytes: float = Field(50, gt=0)
    max_megapixels: float = Field(200, gt=0)  # of one request's images together
    cached_replies: int = Field(20_000, ge=1)
