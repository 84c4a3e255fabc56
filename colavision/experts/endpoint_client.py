"""One chat completion from an OpenAI-compatible server, with its faults sorted into a row's and the whole job's."""

import os
import re
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from colavision.errors import ColaError, SetupError

_OPTIONAL = ("logprobs", "temperature", "seed", "top_k")  # some servers and models refuse these
_TOO_LONG = re.compile(r"context (length|size|window)|too long|too many tokens")
_UNKNOWN_MODEL = re.compile(r"model_not_found|(invalid|unknown) model|not a valid model|is pinned to")


class PromptTooLong(ColaError):
    pass


class Client:
    """Safe to call from several threads. The `openai` client does the back-off, and honours Retry-After."""

    def __init__(self, model: str, base_url: str, api_key_env: str | None, timeout: float, retries: int) -> None:
        try:
            url = urlsplit(str(base_url))
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise SetupError("The endpoint's base_url must be an address such as http://localhost:8000/v1.")
        if "@" in url.netloc or url.query:
            raise SetupError(
                "The endpoint's base_url holds a password or a query, which reports would record. "
                "Put the key in an environment variable, and name that in the option api_key_env."
            )
        if not model:
            raise SetupError(f"The endpoint {base_url} needs `model`, the name that the server gives it.")
        is_openai = url.scheme == "https" and f".{url.hostname}".endswith(".api.openai.com")
        self.model, self.base_url, self.timeout = model, base_url, timeout
        self._variable = api_key_env or ("OPENAI_API_KEY" if is_openai else None)
        self._key = _read_key(self._variable) if self._variable else ""
        key = self._key or "none"  # given no key at all, the client would take OpenAI's from the environment
        headers = {"Authorization": f"Bearer {key}"}
        self._client = openai.OpenAI(
            base_url=base_url, api_key=key, default_headers=headers, timeout=timeout, max_retries=retries
        )
        if not is_openai:
            self._client.organization = self._client.project = None
        self.refused: frozenset[str] = frozenset()  # the parameters that this server does not take

    def complete(self, messages: list[dict[str, Any]], parameters: dict[str, Any]) -> Any:
        """The first choice of the completion, or None if it has none."""
        refused = self.refused
        while True:
            body = {name: value for name, value in parameters.items() if name.replace("top_log", "log") not in refused}
            if "max_tokens" in refused:
                body["max_completion_tokens"] = parameters["max_tokens"]
            try:
                completion = self._client.chat.completions.create(model=self.model, messages=messages, extra_body=body)  # type: ignore[arg-type]
            except openai.APIStatusError as error:
                if not (named := _refused_parameters(error) & body.keys()):
                    raise self._explain(error) from None
                refused |= named
            except openai.APIConnectionError as error:
                if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                    raise SetupError(f"Cannot reach {self.base_url}. Start the server, or correct base_url.") from None
                if isinstance(error, openai.APITimeoutError):
                    raise ColaError(f"{self.base_url} gave no reply in {self.timeout} s. Raise `timeout`.") from None
                raise ColaError(f"{self.base_url} closed the connection. Run again to retry this row.") from None
            except ValueError:
                raise ColaError(f"The reply from {self.base_url} is not JSON. Check base_url.") from None
            else:
                self.refused |= refused  # only now is it known that they were the cause
                return next(iter(getattr(completion, "choices", None) or ()), None)

    def _explain(self, error: openai.APIStatusError) -> ColaError:
        status = f"{self.base_url} answered {error.status_code}"
        if error.status_code in (401, 403):  # servers quote parts of a refused key, so their words are left out
            if self._variable:
                return SetupError(f"{status}: it refused the key in {self._variable} for {self.model}. Check the key.")
            return SetupError(f"{status}: it wants a key. Name its environment variable in the option api_key_env.")
        words = str(error.body.get("message", error.body) if isinstance(error.body, dict) else error.body)
        words = " ".join((words.replace(self._key, "[key]") if self._key else words).split())[:300].rstrip(".")
        if error.status_code == 404 or _UNKNOWN_MODEL.search(f"{error.code} {words}".lower()):
            return SetupError(f"{status} for {self.model}: {words}. Check `model`, and that base_url ends in /v1.")
        if error.status_code == 402 or error.code == "insufficient_quota":
            return SetupError(f"{status}: {words}. Add credit, then run again.")
        if error.status_code == 429 or error.status_code >= 500:
            return ColaError(f"{status}: {words}. Run again to retry this row, or lower `concurrency`.")
        return (PromptTooLong if _TOO_LONG.search(words.lower()) else ColaError)(f"{status}: {words}.")


def _read_key(variable: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", str(variable)):  # perhaps the key itself, so it is not shown
        raise SetupError("api_key_env takes the name of an environment variable in capitals, not the key itself.")
    key = os.environ.get(variable, "").strip()
    if not key or not (key.isascii() and key.isprintable()):
        raise SetupError(f"The environment variable {variable} holds no key. Set it on every node before Ray starts.")
    return key


def _refused_parameters(error: openai.APIStatusError) -> set[str]:
    if error.status_code not in (400, 403, 422):
        return set()
    if error.param == "max_tokens" and error.code == "unsupported_parameter":
        return {"max_tokens"}
    return {name for name in _OPTIONAL if name in str(error.body).lower()}
