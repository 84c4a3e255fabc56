"""Who may ask, and how much may be asked at once."""

import asyncio
import hashlib
import hmac
import ipaddress
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.types import Message

from colavision.config.serving import ServeSettings

KEY_VARIABLE = "COLAVISION_API_KEY"


def key_digest(key: str) -> bytes:
    """Serve stores and logs a deployment's arguments, so the key itself is not one of them."""
    return hashlib.sha256(key.encode()).digest()


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class Access:
    def __init__(self, digest: bytes | None) -> None:
        self._digest = digest

    async def __call__(
        self,
        request: Request,
        bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> None:
        if self._digest is None:
            if not _is_local(request):
                raise HTTPException(
                    403, f"Without an API key, only this machine may ask, at localhost. Set {KEY_VARIABLE} and restart."
                )
        elif not hmac.compare_digest(self._digest, key_digest(bearer.credentials if bearer else "")):
            message = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def _is_local(request: Request) -> bool:
    """A browser on this machine also speaks for other sites: by a name that they point here, or by a form's post."""
    host = request.headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    own_page = request.headers.get("origin") in (None, f"http://{host}", f"https://{host}")
    return request.client is not None and is_loopback(request.client.host) and is_loopback(name) and own_page


class Admission:
    def __init__(self, settings: ServeSettings) -> None:
        self._settings = settings
        self._last_seconds = 0.0
        self.pending = 0

    @asynccontextmanager
    async def __call__(self, request: Request) -> AsyncIterator[Request]:
        """A place in the queue and a deadline. The request that it gives reads no more than the limit."""
        settings, start = self._settings, time.monotonic()
        self._check_size(int(request.headers.get("content-length", 0)))
        if self.pending >= settings.max_pending:
            wait = min(max(1, math.ceil(self._last_seconds)), 60)
            message = f"The server is full, with {self.pending} questions waiting. Try again in {wait} s."
            raise HTTPException(429, message, {"Retry-After": str(wait)})
        received = 0

        async def receive() -> Message:
            nonlocal received
            message = await request.receive()
            self._check_size(received := received + len(message.get("body", b"")))
            return message

        self.pending += 1
        try:
            async with asyncio.timeout(settings.timeout):
                yield Request(request.scope, receive)
            self._last_seconds = time.monotonic() - start
        except TimeoutError:
            message = f"There was no answer within {settings.timeout:g} s. Try again, or raise serve.timeout."
            raise HTTPException(504, message) from None
        finally:
            self.pending -= 1

    def _check_size(self, size: int) -> None:
        if size > (limit := self._settings.max_body_megabytes) * 10**6:
            raise HTTPException(413, f"The request is larger than the limit of {limit:g} MB. Send smaller files.")
