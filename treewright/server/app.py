"""The FastAPI application and its routes."""

import asyncio
import logging
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from treewright.models.inference.options import OptionError, check_table_applies, parse_reference_time
from treewright.models.inference.results import Parse
from treewright.preprocessing.sentences import Table
from treewright.server import schemas
from treewright.server.batching import Batcher, BusyError
from treewright.server.config import RequestLimits
from treewright.server.tables import read_request_table
from treewright.utils.errors import ExampleError, TreewrightError
from treewright.utils.output import escape_control_characters
from treewright.utils.redaction import redact_secrets
from treewright.visualization.canvas import THEME_PATH
from treewright.visualization.example_figure import build_step_rows
from treewright.visualization.graphs import draw_graph
from treewright.visualization.trees import draw_tree

if TYPE_CHECKING:
    from treewright.models.parser import Parser

logger = logging.getLogger(__name__)

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
PAGE_DIRECTORY = Path(__file__).with_name("page")
PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"}
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    413: {"model": schemas.ErrorResponse, "description": "The body is past the limit."},
    422: {
        "model": schemas.ErrorResponse,
        "description": "The request is malformed, past a limit, or cannot be parsed.",
    },
    503: {"model": schemas.ErrorResponse, "description": "Too many requests are waiting."},
}


def create_app(
    parser: "Parser",
    *,
    table: Table | None = None,
    limits: RequestLimits | None = None,
    hosts: Sequence[str] = LOOPBACK_HOSTS,
) -> FastAPI:
    """Create the ASGI application of `serve`. `table` is the default for requests that include none.

    Only requests whose Host header is in `hosts` are answered (`*` matches any). Otherwise any website could reach a
    loopback server by DNS rebinding.
    """
    if table is not None:
        check_table_applies(parser.language)
    request_limits, batcher = limits or RequestLimits(), Batcher(parser)
    reads_tables = parser.network.automaton.reads_columns
    app = FastAPIOffline(
        title="treewright",
        summary="Sentences in, programs out.",
        description=f"A request may hold {request_limits.max_bytes:,} bytes and "
        f"{request_limits.max_sentences} sentences, "
        f"and ask for {request_limits.max_k} programs a sentence.",
        version=version("treewright"),
        redoc_url=None,
    )
    app.add_middleware(_limit_body_size, max_bytes=request_limits.max_bytes)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    for error_type in (TreewrightError, RequestValidationError, HTTPException):
        app.add_exception_handler(error_type, _build_error_response)

    async def parse_texts(texts: list[str], options: schemas.ParseOptions, with_attention: bool = False) -> list[Parse]:
        if len(texts) > request_limits.max_sentences:
            raise ExampleError(
                f"texts: {len(texts)} sentences are past the limit of {request_limits.max_sentences} a request"
            )
        if options.k > request_limits.max_k:
            raise ExampleError(f"k: {options.k} is past the limit of {request_limits.max_k}")
        reference_time = None
        if options.reference_time is not None:
            reference_time = parse_reference_time(options.reference_time, parser.language, "reference_time")
        request_table = table
        if options.model_fields_set & {"table", "csv", "file"}:
            request_table = await run_in_threadpool(read_request_table, options) or table
            if request_table is not table:
                check_table_applies(parser.language, "`table`, `csv` or `file`")
        if reads_tables and request_table is None:
            raise ExampleError("this model answers questions about a table; send one as `table`, `csv` or `file`")
        return await asyncio.wrap_future(
            batcher.submit(texts, request_table, options.k, with_attention, reference_time)
        )

    async def parse_text(question: schemas.ParseRequest, with_attention: bool = False) -> Parse:
        (parse,) = await parse_texts([question.text], question, with_attention)
        if not parse.candidates:
            raise ExampleError(parse.error)
        return parse

    @app.post(
        "/parse", response_model=schemas.ParseResponse, response_model_exclude_none=True, responses=ERROR_RESPONSES
    )
    async def parse(question: schemas.ParseRequest) -> Any:
        """One sentence's best programs."""
        return (await parse_text(question)).record()

    @app.post(
        "/parse/batch",
        response_model=schemas.BatchParseResponse,
        response_model_exclude_none=True,
        responses=ERROR_RESPONSES,
    )
    async def parse_batch(questions: schemas.BatchParseRequest) -> Any:
        """Many sentences at once. One that fails gets an `error`, and costs only itself."""
        return {"results": [parse.record() for parse in await parse_texts(questions.texts, questions)]}

    @app.post("/explain", response_model=schemas.ExplainResponse, responses=ERROR_RESPONSES)
    async def explain(question: schemas.ExplainRequest) -> Any:
        """One sentence's graph, and each program's tree, actions and attention."""
        return await run_in_threadpool(_build_explanation, parser, await parse_text(question, with_attention=True))

    @app.get("/health")
    async def health() -> schemas.HealthResponse:
        """It answers once the model is loaded, and also while the model is busy."""
        return schemas.HealthResponse(sentences=batcher.sentences, batches=batcher.batches)

    @app.get("/model")
    async def model() -> schemas.ModelInfo:
        """What is being served, and the limits."""
        recipe = parser.card.recipe
        return schemas.ModelInfo(
            corpus=recipe.corpus.name,
            language=Path(recipe.examples.language.name).name,  # do not expose a plug-in's directory
            encoder=Path(recipe.model.encoder).name,
            decoder=recipe.model.decoder,
            fingerprint=parser.card.fingerprint,
            dev_scores=parser.card.dev_scores,
            reads_tables=reads_tables,
            columns=list(table.columns) if table else None,
            limits=request_limits,
        )

    @app.get("/", include_in_schema=False)
    async def get_page() -> FileResponse:
        return FileResponse(PAGE_DIRECTORY / "index.html", headers=PAGE_HEADERS)

    @app.get("/theme.css", include_in_schema=False)
    async def get_theme() -> FileResponse:
        return FileResponse(THEME_PATH)

    app.mount("/page", StaticFiles(directory=PAGE_DIRECTORY))
    return app


def _limit_body_size(app: ASGIApp, max_bytes: int) -> ASGIApp:
    """Wrap `app` in Starlette's body size limit, with a 413 response that states `max_bytes`."""
    limited_app = RequestBodyLimitMiddleware(app, max_bytes)
    cause = f"the body is past the limit of {max_bytes:,} bytes; send less, or start the server with --max-bytes"

    async def limit_with_message(scope: Scope, receive: Receive, send: Send) -> None:
        is_rejected = False

        async def relay_message(message: Message) -> None:
            nonlocal is_rejected
            if message.get("status") == 413:
                is_rejected = True
                await JSONResponse({"error": cause}, 413)(scope, receive, send)
            elif not is_rejected:
                await send(message)

        await limited_app(scope, receive, relay_message)

    return limit_with_message


def _build_explanation(parser: "Parser", parse: Parse) -> dict[str, Any]:
    sentence, automaton = parse.sentence, parser.network.automaton
    assert sentence
    groups = {
        "word": sentence.words,
        "syntax": sentence.graph.labels if sentence.graph else (),
        "column": sentence.table.columns if sentence.table and automaton.reads_columns else (),
    }
    candidates = [
        candidate.record()
        | {
            "tree": draw_tree(candidate.tree).svg(),
            "steps": [row._asdict() for row in build_step_rows(automaton.system, candidate.actions, sentence)],
            "attention": candidate.attention and [[round(weight, 4) for weight in row] for row in candidate.attention],
        }
        for candidate in parse.candidates
    ]
    items = [{"label": label, "kind": kind} for kind, labels in groups.items() for label in labels]
    graph = draw_graph(sentence).svg()
    sentence_fields = {"text": parse.text, "markers": sentence.markers, "items": items, "graph": graph}
    return sentence_fields | {"candidates": candidates, "confidence": parse.confidence}


async def _build_error_response(request: Request, error: Exception) -> Response:
    """Format `error` as {"error": cause}. FastAPI's default handler would echo the request, however large."""
    status, cause, headers = 422, str(error), None
    if isinstance(error, RequestValidationError):
        first_error = error.errors()[0]
        cause = (
            f"{'.'.join(map(str, first_error['loc'][1:])) or 'body'}: "
            f"{first_error['msg'].removeprefix('Value error, ')}"
        )
        if first_error["type"] == "json_invalid" or not isinstance(error.body, dict):
            cause = "the body must be a JSON object, sent with Content-Type: application/json"
    elif isinstance(error, HTTPException):
        status, cause, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, BusyError):
        status, headers = 503, {"Retry-After": "1"}
    elif not isinstance(error, ExampleError | OptionError):  # a server configuration error, such as stanza's models
        status, cause = 500, "the server cannot parse this; its log says why"
        logger.error("%s", redact_secrets(str(error)))
    return JSONResponse({"error": escape_control_characters(cause[:1000])}, status, headers)
