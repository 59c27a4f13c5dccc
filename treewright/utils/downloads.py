"""Atomic file downloads with checksum verification."""

import sys
from pathlib import Path

from treewright.utils.errors import TreewrightError
from treewright.utils.redaction import redact_secrets

TIMEOUT_SECONDS = (5, 60)  # seconds to connect, and to wait for the next bytes


class DownloadError(TreewrightError):
    """A corpus or a parser model cannot be downloaded."""


def download_file(url: str, checksum: str | None, file: Path, fix: str) -> None:
    """Save `url` as `file`, which is created only if `checksum` (`sha256:...`, `md5:...`) matches.

    `fix` is appended to error messages.
    """
    import pooch

    print(f"Downloading {redact_secrets(url)}", file=sys.stderr, flush=True)
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, progressbar=sys.stderr.isatty())
    try:
        pooch.retrieve(url, checksum, fname=file.name, path=file.parent, downloader=downloader)
    except OSError as error:  # includes the exceptions of `requests`
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else error.strerror or type(error).__name__
        raise DownloadError(f"cannot download {redact_secrets(url)} to {file} ({cause}); {fix}") from None
    except ValueError:
        raise DownloadError(
            f"{redact_secrets(url)} does not have the expected checksum, so it was not kept; {fix}"
        ) from None
