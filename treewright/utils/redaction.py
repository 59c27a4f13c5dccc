"""Redaction of URI credentials in logs, runs and saved models."""

import re
from typing import Any

_PASSWORD = re.compile(r"(://[^\s/:]{0,256}:)\S{1,1024}@")
_SECRET_PARAMETER = re.compile(
    r"([?&;][\w-]{0,64}(?:password|pwd|secret|token|signature|sig|key)=)[^\s&;'\"]+", re.IGNORECASE
)


def redact_secrets(value: Any) -> Any:
    """Return a string or JSON-like `value` with every password and secret parameter replaced by `***`."""
    if isinstance(value, str):
        return _SECRET_PARAMETER.sub(r"\1***", _PASSWORD.sub(r"\1***@", value))
    if isinstance(value, dict):
        return {key: redact_secrets(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_secrets(item) for item in value]
    return value
