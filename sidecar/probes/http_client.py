"""HTTP to an address that we resolved ourselves: no proxy, no redirects, no decompression."""

import contextlib
import errno
import os
import ssl
import sys
from collections.abc import AsyncIterator
from functools import cache

from sidecar.probes.deadline import deadline

# httpx imports its own command line whenever rich is installed, which costs 50 ms of cold start.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

import httpx  # noqa: E402

__all__ = [
    "BodyTooLarge",
    "connecting_within",
    "explain",
    "get",
    "httpx",
    "new_transport",
    "os_error",
]


class BodyTooLarge(Exception):
    pass


def new_transport(
    tls: ssl.SSLContext | None = None, socket_options: tuple[tuple[int, int, int], ...] = ()
) -> httpx.AsyncHTTPTransport:
    """One per server: a pool shared by many hosts takes quadratic time.

    A bare transport reads no proxy variables, keeps no cookies and follows no redirects.
    """
    return httpx.AsyncHTTPTransport(
        verify=tls or _unused_tls(), trust_env=False, socket_options=socket_options
    )


@contextlib.asynccontextmanager
async def connecting_within(seconds: float, request: httpx.Request) -> AsyncIterator[None]:
    """As httpx's connect timeout, but by a `Deadline`."""

    async def trace(event: str, _: object) -> None:
        if event == "connection.connect_tcp.started":
            limit.start(seconds)
        elif event == "connection.connect_tcp.complete":
            limit.stop()

    request.extensions["trace"] = trace
    try:
        async with deadline() as limit:
            yield
    except TimeoutError:
        raise httpx.ConnectTimeout("timed out") from None


async def get(
    transport: httpx.AsyncHTTPTransport, request: httpx.Request, limit: int
) -> tuple[int, bytes]:
    """The status and at most `limit` bytes of raw body. The caller sets the time limit."""
    response = await transport.handle_async_request(request)
    try:
        body = bytearray()
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > limit:
                raise BodyTooLarge(f"a reply of over {limit:,} bytes")
        return response.status_code, bytes(body)
    finally:
        await response.aclose()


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
