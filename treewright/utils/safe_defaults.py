"""Network defaults for Ray, Beam and MLflow: listen on loopback only, and send no telemetry.

Call these functions before importing the library. Most settings are environment variables, so every worker process
inherits them; a value that the user has set takes precedence.
"""

import functools
import os
import secrets
import sys
from collections.abc import Mapping
from typing import Any

NO_TELEMETRY_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
}

LOCAL_BEAM_RUNNER = "FnApiRunner"  # Beam's default runner downloads a binary and runs it


def apply_safe_defaults() -> None:
    """Disable telemetry and probes of cloud metadata addresses."""
    _set_environment_defaults(NO_TELEMETRY_ENVIRONMENT)


@functools.cache
def restrict_beam_to_loopback() -> None:
    """Bind the unauthenticated ports of Beam's multi-process runner to loopback. Beam hard-codes `[::]:0`."""
    apply_safe_defaults()
    from grpc._server import _Server

    add_port = _Server.add_insecure_port

    def add_loopback_port(server: Any, address: str) -> Any:
        return add_port(server, "localhost:0" if address == "[::]:0" else address)

    _Server.add_insecure_port = add_loopback_port


def get_ray_cluster_address() -> str | None:
    """Return the address of the user's Ray cluster, or None if a local one must be started."""
    address = os.environ.get("RAY_ADDRESS")
    return address if address and address != "local" else None


def restrict_ray_to_loopback() -> None:
    """Restrict the cluster that `ray.init` starts to loopback, with a token. A user's cluster is not changed."""
    apply_safe_defaults()
    if get_ray_cluster_address():
        return
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    _set_environment_defaults(
        {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, it keeps Linux on loopback too
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "GLOO_SOCKET_IFNAME": loopback,
            "NCCL_SOCKET_IFNAME": loopback,
        }
    )
    from ray._private import node, ray_constants

    # Ray has already read the variable if the caller imported it first.
    ray_constants.ENABLE_RAY_CLUSTER = ray_constants.env_bool(ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, False)
    # The API server probes cloud metadata addresses even with usage statistics and the dashboard off.
    if not hasattr(node.Node, "start_api_server"):
        raise RuntimeError("this version of Ray cannot be confined to loopback; install the one that treewright pins")
    node.Node.start_api_server = lambda *args, **kwargs: None


def _set_environment_defaults(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        os.environ.setdefault(name, value)
