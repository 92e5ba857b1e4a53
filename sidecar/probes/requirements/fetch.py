"""One GET for a requirement, reading no more of the reply than is needed."""

import os
import ssl
from functools import cache

from sidecar import __version__
from sidecar.config.requirements import Requirement
from sidecar.probes.http_client import httpx, os_error
from sidecar.probes.requirements import Unmet
from sidecar.probes.requirements.off_loop import off_loop
from sidecar.roster import Endpoint


async def fetch(requirement: Requirement, address: str, target: str, limit: int = 0) -> bytes:
    """The first `limit` bytes of a 2xx reply. Raises OSError where nothing answered."""
    tls = await off_loop(_trusted) if requirement.kind == "https" else None
    host = requirement.host.rstrip(".")
    headers = {
        "Host": str(Endpoint(host, requirement.port)).removesuffix(":443" if tls else ":80"),
        "User-Agent": f"muster/{__version__}",
        "Accept": "*/*",
        "Connection": "close",
    }
    if requirement.authorization:
        headers["Authorization"] = requirement.authorization
    url = f"{'https' if tls else 'http'}://{Endpoint(address, requirement.port)}{target}"
    request = httpx.Request("GET", url, headers=headers, extensions={"sni_hostname": host})
    try:
        # A bare transport reads no proxy variables, keeps no cookies and follows no redirects.
        async with httpx.AsyncHTTPTransport(verify=tls or False, trust_env=False) as transport:
            return await _read(await transport.handle_async_request(request), limit)
    except (httpx.TransportError, ssl.SSLError) as error:
        if code := os_error(error):
            raise OSError(code, os.strerror(code)) from None
        # The library's message is not used, because it quotes the reply, which may repeat our
        # credentials.
        raise Unmet(_tls_fault(error) or "no HTTP reply") from None


async def _read(response: httpx.Response, limit: int) -> bytes:
    try:
        if not response.is_success:
            redirect = ", and redirects are not followed" if response.is_redirect else ""
            raise Unmet(f"HTTP {response.status_code}{redirect}")
        body = b""
        chunks = response.aiter_raw()
        while len(body) < limit and (chunk := await anext(chunks, b"")):
            body += chunk
        return body[:limit]
    finally:
        await response.aclose()


def _tls_fault(error: BaseException | None) -> str | None:
    for _ in range(16):
        if isinstance(error, ssl.SSLCertVerificationError):
            return f"bad certificate: {error.verify_message}"
        if isinstance(error, ssl.SSLError):
            return "TLS failed"
        error = error and (error.__cause__ or error.__context__)
    return None


@cache
def _trusted() -> ssl.SSLContext:
    """The system's authorities, or those in SSL_CERT_FILE and SSL_CERT_DIR."""
    return ssl.create_default_context()
