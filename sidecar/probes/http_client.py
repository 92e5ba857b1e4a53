"""HTTP to an address that we resolved ourselves: no proxy, no redirects, no decompression."""

import errno
import os
import ssl
import sys
from functools import cache

# httpx imports its own command line whenever rich is installed, which costs 50 ms of cold start.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

import httpx  # noqa: E402

__all__ = ["explain", "httpx", "new_transport", "os_error"]


def new_transport(tls: ssl.SSLContext | None) -> httpx.AsyncHTTPTransport:
    """A bare transport reads no proxy variables, keeps no cookies and follows no redirects."""
    return httpx.AsyncHTTPTransport(verify=tls or _unused_tls(), trust_env=False)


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


@cache
def _unused_tls() -> ssl.SSLContext:
    """httpx wants a context even for plain HTTP, and loading the CA bundle takes 20 ms."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
