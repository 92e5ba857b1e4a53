"""`http://` and `https://`: a GET is answered with 2xx. Only as much is read as is needed."""

import ssl
from functools import cache

import httpx

from sidecar import __version__
from sidecar.config.requirements import Requirement
from sidecar.probes.dns.resolver import Resolver
from sidecar.probes.requirements import Unmet
from sidecar.probes.requirements.basic import at_any_address, off_loop
from sidecar.roster import Endpoint


async def http(requirement: Requirement, resolver: Resolver) -> None:
    await at_any_address(
        requirement.host, resolver, lambda at: fetch(requirement, at, requirement.path)
    )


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
        raise _fault(error) from None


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


def _fault(error: BaseException | None) -> Exception:
    """What is at the root of a failure, however the libraries wrapped it.

    Their messages are not used, because they quote the reply, which may repeat our credentials.
    """
    for _ in range(16):
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ssl.SSLCertVerificationError):
            return Unmet(f"bad certificate: {error.verify_message}")
        if isinstance(error, ssl.SSLError):
            return Unmet("TLS failed")
        if isinstance(error, OSError) and error.errno:
            return error
        error = error and (error.__cause__ or error.__context__)
    return Unmet("no HTTP reply")


@cache
def _trusted() -> ssl.SSLContext:
    """The system's authorities, or those in SSL_CERT_FILE and SSL_CERT_DIR."""
    return ssl.create_default_context()
