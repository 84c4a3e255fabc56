"""The HTTP routes. They know nothing of Ray."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

import colavision
from colavision import examples
from colavision.errors import ColaError, SetupError
from colavision.records import Prediction
from serve_apps import chat
from serve_apps.driver import Driver
from serve_apps.guards import Access, Admission
from serve_apps.schemas import ANSWER_BODIES, PredictionRow, read_answer_request
from serve_apps.uploads import Asked, checked_question

PAGE = Path(__file__).with_name("page")
_PAGE_POLICY = "default-src 'self'; img-src 'self' blob: data:; media-src blob:; frame-ancestors 'none'"
_ABANDONED = 499  # nginx's status for it; only the metrics see it
_CHAT_SCHEMA = chat.ChatRequest.model_json_schema(ref_template="#/components/schemas/{model}")

Probe = Callable[[], Awaitable[bool]]


def make_api(driver: Driver, probes: Mapping[str, Probe], key_digest: bytes | None = None) -> FastAPI:
    """`probes` tell whether each model can answer now."""
    api = FastAPI(title="ColaVision", description=colavision.__doc__ or "", version="1", redoc_url=None)
    api.add_exception_handler(HTTPException, _error_response)  # type: ignore[arg-type]
    api.include_router(_questions(driver), dependencies=[Depends(Access(key_digest))])

    @api.get("/readyz", summary="200 when every model can answer, or else 503")
    async def ready() -> JSONResponse:
        states = dict(zip(probes, await asyncio.gather(*(probe() for probe in probes.values())), strict=True))
        return JSONResponse({"ready": all(states.values()), "models": states}, 200 if all(states.values()) else 503)

    @api.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": _PAGE_POLICY})

    api.mount("/page", StaticFiles(directory=PAGE))
    api.mount("/examples", StaticFiles(directory=examples.QUESTIONS.parent))
    api.openapi()["components"]["schemas"] |= _CHAT_SCHEMA["$defs"]
    return api


def _questions(driver: Driver) -> APIRouter:
    """The routes read their own bodies, so that nothing is read before the key and the queue have been checked."""
    router, config, metrics = APIRouter(), driver.panel.config, driver.metrics
    admission, started = Admission(config.serve), int(time.time())
    metrics.pending.set_function(lambda: admission.pending)

    @asynccontextmanager
    async def handling(request: Request, route: str) -> AsyncIterator[Request]:
        start = time.perf_counter()
        try:
            async with admission(request) as limited:
                yield limited
        except BaseException as error:
            refusal = _as_refusal(error)
            status = (
                refusal.status_code if refusal else _ABANDONED if isinstance(error, asyncio.CancelledError) else 500
            )
            metrics.requests.labels(route, status).inc()
            raise refusal or error from None
        metrics.requests.labels(route, 200).inc()
        metrics.stage_seconds.labels("total").observe(time.perf_counter() - start)

    async def predict(asked: Asked) -> Prediction:
        with metrics.stage_seconds.labels("read").time():
            question = await checked_question(asked, config.serve.max_megapixels)
        prediction = await driver.answer(question)
        if prediction.error:
            raise ColaError(prediction.error)
        return prediction

    @router.post("/v1/answer", responses={200: {"model": PredictionRow}}, openapi_extra=_documented(ANSWER_BODIES))
    async def answer(request: Request) -> JSONResponse:
        """Answer one question about images or a video."""
        async with handling(request, "answer") as request:
            return JSONResponse((await predict(await read_answer_request(request))).as_row())

    @router.post("/v1/chat/completions", openapi_extra=_documented({"application/json": _CHAT_SCHEMA}))
    async def chat_completion(request: Request) -> Response:
        """OpenAI's chat protocol. The field `colavision` holds the row of `/v1/answer`."""
        async with handling(request, "chat") as request:
            talk = chat.read_chat(await request.body())
            whole = chat.completion(talk, await predict(talk.asked), config.name)
        if talk.request.stream:
            return Response("".join(chat.events(talk, whole)), media_type="text/event-stream")
        return JSONResponse(whole)

    @router.get("/v1/models/{name:path}")
    async def model(name: str) -> dict[str, Any]:
        if name != config.name:
            raise HTTPException(404, f"The only model here is {config.name}.")
        return {
            "id": name,
            "object": "model",
            "created": started,
            "owned_by": "colavision",
            "experts": [*config.experts],
        }

    @router.get("/v1/models")
    async def models() -> dict[str, Any]:
        """The panel, as one model."""
        return {"object": "list", "data": [await model(config.name)]}

    @router.get("/metrics", summary="Prometheus metrics", response_class=Response)
    async def report() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return router


def _documented(schemas: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    content = {kind: {"schema": {k: v for k, v in schema.items() if k != "$defs"}} for kind, schema in schemas.items()}
    return {"requestBody": {"required": True, "content": content}}


def _as_refusal(error: BaseException) -> HTTPException | None:
    if isinstance(error, ValidationError):
        # Of a union's alternatives, the one that got furthest says the most.
        problem = max(error.errors(include_input=False), key=lambda problem: len(problem["loc"]))
        place = ".".join(str(part) for part in problem["loc"] if "[" not in str(part)) or "The body"
        cause = "no such field" if problem["type"] == "extra_forbidden" else problem["msg"]
        return HTTPException(422, f"{place:.100}: {cause}. The fields are listed at /docs.")
    if isinstance(error, ColaError):
        return HTTPException(500 if isinstance(error, SetupError) else 422, str(error))
    if isinstance(error, ClientDisconnect):
        return HTTPException(_ABANDONED, "The upload broke off.")
    return error if isinstance(error, HTTPException) else None


async def _error_response(request: Request, error: HTTPException) -> JSONResponse:
    """A prediction row's `error` is text, and OpenAI's is an object."""
    body: Any = error.detail
    if "/v1/chat/" in request.scope["path"] or "/v1/models" in request.scope["path"]:
        kind = "server_error" if error.status_code >= 500 else "invalid_request_error"
        body = {"message": error.detail, "type": kind, "param": None, "code": None}
    return JSONResponse({"error": body}, error.status_code, error.headers)
