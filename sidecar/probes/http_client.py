"""httpx, imported cheaply, and its errors in a few words."""

import errno
import os
import ssl
import sys

# httpx imports its own command line whenever rich is installed, which costs 50 ms of cold start.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

import httpx  # noqa: E402

__all__ = ["explain", "httpx", "os_error"]


def os_error(error: BaseException | None) -> int | None:
    """The errno at the root of a failure, however the libraries wrapped it."""
    for _ in range(16):
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if error is None or isinstance(error, ssl.SSLError):
            break
        if isinstance(error, OSError) and error.errno in errno.errorcode:
            return error.errno
        error = error.__cause__ or error.__context__
    return None


def explain(error: BaseException) -> str:
    """A few words on a failed connection or request."""
    if code := os_error(error):
        return os.strerror(code).lower()
    return "timed out" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
