"""The `serve` command."""

import ipaddress
import logging
import re
import socket
from collections.abc import Sequence
from typing import Any

import uvicorn

from treewright.models.inference.options import check_table_applies, read_model_language
from treewright.orchestration.tracking.model_loading import ModelSource, load, resolve_model_directory
from treewright.plugins.loader import parse_options
from treewright.prediction import resolve_table
from treewright.preprocessing.sentences import Table
from treewright.server.app import LOOPBACK_HOSTS, create_app
from treewright.server.config import MAX_BYTES, MAX_K, MAX_SENTENCES, RequestLimits
from treewright.utils.errors import TreewrightError
from treewright.utils.output import FilePath

logger = logging.getLogger(__name__)


def serve(
    model: ModelSource,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    allow_hosts: Sequence[str] = (),
    table: FilePath | Table | None = None,
    table_name: str | None = None,
    max_bytes: int = MAX_BYTES,
    max_sentences: int = MAX_SENTENCES,
    max_k: int = MAX_K,
    **loading: Any,
) -> None:
    """Serve HTTP requests until Ctrl-C or SIGTERM. `port=0` selects a free port. Other keywords are passed to `load`.

    `allow_hosts` lists additional accepted host names, such as a reverse proxy's.
    """
    limits = parse_options(
        RequestLimits, {"max_bytes": max_bytes, "max_sentences": max_sentences, "max_k": max_k}, "serve"
    )
    if table is not None:  # before the table is read and the model is loaded
        model = resolve_model_directory(model)
        check_table_applies(read_model_language(model, loading))
    for name in allow_hosts:
        if not re.fullmatch(r"\*|(\*\.)?[\w.-]+|\[[\w:.]+\]", name):
            raise TreewrightError(f"--allow-host {name}: give a bare name with no port, such as parser.example.org")
    table = resolve_table(table, table_name)
    with _open_listener(host or "127.0.0.1", port) as listener:
        address, port = listener.getsockname()[:2]
        name = f"[{address}]" if ":" in address else address
        is_loopback = ipaddress.ip_address(address).is_loopback
        if not is_loopback:
            logger.warning("%s is open to the network, and the server asks for no password", name)
        hosts = [*LOOPBACK_HOSTS, name, host, *allow_hosts] if is_loopback or allow_hosts else ["*"]
        parser = load(model, **loading)
        # Load the lexicon and stanza at startup, to fail early if its models differ. Stored parses may not need stanza.
        if parser.card.syntax or not parser.card.recipe.examples.graph:
            parser.parse(["Hello"])
        app = create_app(parser, table=table, limits=limits, hosts=hosts)
        logger.info("Serving on http://%s:%d/ (the API is described at /docs); Ctrl-C stops it", name, port)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=30)).run([listener])


def _open_listener(host: str, port: int) -> socket.socket:
    """Bind the socket before the model is loaded, so that a port in use fails immediately."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise TreewrightError(f"cannot listen on {host} port {port} ({error}); change --host or --port") from None
    # Connections inherit TCP_NODELAY. Without it, each keep-alive response waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
