"""`--require` URLs: what a pod needs from outside its group."""

import base64
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import quote, unquote, unquote_to_bytes

from sidecar.errors import ConfigError
from sidecar.roster import is_address, parse_endpoint
from sidecar.text import shorten

MAX_REQUIREMENTS = 16
_MAX_LENGTH = 8192
_LABEL_LENGTH = 120
_HIDDEN = "***"

_FORMS = {
    "dns": "dns://name or dns://name?count=N",
    "tcp": "tcp://host:port",
    "http": "http://host[:port]/path",
    "https": "https://host[:port]/path",
    "file": "file:///absolute/path",
    "dask": "dask://host:8787?workers=N",
    "dask+file": "dask+file:///absolute/scheduler.json?workers=N",
}
_DEFAULT_PORTS = {"http": 80, "https": 443, "dask": 8787}
_URL = re.compile(r"([A-Za-z+]+)://([^/?#]*)([^?#]*)(?:\?([^#]*))?(#.*)?")
_SAFE_IN_A_TARGET = "%/?:@!$&'()*+,;=[]"


@dataclass(frozen=True)
class Requirement:
    kind: str  # the URL's scheme
    label: str  # The URL as anyone may see it, so with no path, which may hold a secret.
    host: str = ""
    port: int = 0  # 0 for the kinds that have none
    count: int = 1  # addresses for dns, workers for Dask
    path: str = field(default="", repr=False)  # a file's path, or an HTTP path and query
    authorization: str = field(default="", repr=False)  # the value of that HTTP header
    url: str = field(default="", repr=False)  # With its path, for this pod's own log.


class _Malformed(Exception):
    """What is wrong with a URL, in words that quote none of it."""


def parse_requirements(urls: Sequence[str], where: str = "--require") -> tuple[Requirement, ...]:
    requirements = dict.fromkeys(parse_requirement(url, where) for url in urls if url.strip())
    if len(requirements) > MAX_REQUIREMENTS:
        raise ConfigError(
            f"{where}: {len(requirements)} requirements are too many; "
            f"give at most {MAX_REQUIREMENTS}"
        )
    return tuple(_told_apart(requirements))


def _told_apart(requirements: Iterable[Requirement]) -> Iterator[Requirement]:
    """Each gets a label of its own, because two URLs may differ only in what is hidden."""
    seen: Counter[str] = Counter()
    for each in requirements:
        seen[each.label] += 1
        number = seen[each.label]
        yield replace(each, label=f"#{number} {each.label}") if number > 1 else each


def parse_requirement(url: str, where: str = "--require") -> Requirement:
    url = url.strip()
    label = _hide_credentials(url)
    parts = _URL.fullmatch(url)
    kind = parts[1].lower() if parts else ""
    if not parts or kind not in _FORMS:
        raise ConfigError(
            f"{where}: {label!r} is not a URL that can be checked; "
            f"start it with one of {', '.join(f'{known}://' for known in _FORMS)}"
        )
    authority, path, query, fragment = (part or "" for part in parts.groups()[1:])
    try:
        if len(url) > _MAX_LENGTH or not url.isprintable():
            raise _Malformed(f"must be at most {_MAX_LENGTH} printable characters")
        if kind in ("file", "dask+file"):
            return _on_disk(kind, label, authority, path, query, fragment)
        if "@" in path + query + fragment:
            # Most likely a password with a '/' in it, which would be taken for a host and a path.
            raise _Malformed(
                "has '@' after a '/', '?' or '#' (percent-encode those in a password, "
                "and '@' elsewhere as %40)"
            )
        return _on_network(kind, label, authority, path, query)
    except _Malformed as fault:
        raise ConfigError(f"{where}: {label!r} {fault}; write {_FORMS[kind]}") from None


def _on_disk(
    kind: str, label: str, authority: str, path: str, query: str, fragment: str
) -> Requirement:
    if authority not in ("", "localhost") or not path:
        raise _Malformed("needs three slashes, then a path")
    if fragment or (query and kind == "file"):
        raise _Malformed("has '?' or '#' (in a file name, those are %3F and %23)")
    path = unquote(path, errors="surrogateescape")
    if "\0" in path:
        raise _Malformed("has a NUL in its path")
    count = 1 if kind == "file" else _count(query, "workers", least=0)
    return Requirement(kind, label, count=count, path=path)


def _on_network(kind: str, label: str, authority: str, path: str, query: str) -> Requirement:
    userinfo, _, place = authority.rpartition("@")
    try:
        host, port = parse_endpoint(place, _DEFAULT_PORTS.get(kind, 0), "--require")
    except ConfigError:
        raise _Malformed("has no valid host, or a port outside 1 to 65535") from None
    if kind in ("dns", "tcp") and (userinfo or path.strip("/")):
        raise _Malformed("cannot have a user or a path")
    if kind == "dns":
        if port or is_address(host):
            raise _Malformed("needs a name, and no port")
        return Requirement(kind, label, host, count=_count(query, "count", least=1) if query else 1)
    if kind == "tcp":
        if not port or query:
            raise _Malformed("needs a port, and nothing after it")
        return Requirement(kind, label, host, port)
    count = 1
    if kind == "dask":
        count, target = _count(query, "workers", least=0), path.rstrip("/")
    else:
        target = (path or "/") + (f"?{query}" if query else "")
    target = quote(target, safe=_SAFE_IN_A_TARGET)
    public = shorten(f"{kind}://{place}", _LABEL_LENGTH) + f"?workers={count}" * (kind == "dask")
    return Requirement(
        kind, public, host, port, count, target, _basic_authorization(userinfo), label
    )


def _count(query: str, name: str, least: int) -> int:
    found = re.fullmatch(name + "=([0-9]{1,9})", query)
    if not found or int(found[1]) < least:
        raise _Malformed(f"must end in ?{name}=N, with N a whole number from {least} up")
    return int(found[1])


def _basic_authorization(userinfo: str) -> str:
    if not userinfo:
        return ""
    user, _, password = userinfo.partition(":")
    return "Basic " + base64.b64encode(unquote_to_bytes(f"{user}:{password}")).decode()


def _hide_credentials(url: str) -> str:
    """Works on text that is no valid URL too, since error messages show it."""
    scheme = found[0] if (found := re.match(r"[A-Za-z0-9+.-]+://", url)) else ""
    rest, user = url.removeprefix(scheme), ""
    if "@" in rest and not (scheme and rest.startswith("/")):
        before, _, rest = rest.rpartition("@")
        user = f"{_HIDDEN}@"
        if "?" in before:  # the '@' may be part of a query value
            rest = _HIDDEN
    place, mark, query = rest.partition("#")[0].partition("?")
    # If the port is not a number, it may be a password whose host was left out.
    place = re.sub(r"^([^/\[:]*):(?![0-9]{1,5}(/|$)|/).*", rf"\1:{_HIDDEN}", place, flags=re.S)
    return shorten(
        scheme + user + place + mark + "&".join(map(_hide_value, query.split("&"))), _LABEL_LENGTH
    )


def _hide_value(parameter: str) -> str:
    if re.fullmatch(r"((count|workers)=[0-9]{1,9})?", parameter):
        return parameter
    # A bare token may end in base64's padding, which does not make it a name.
    named = re.match(r"[\w.-]{1,32}=(?=[^=])", parameter)
    return (named[0] if named else "") + _HIDDEN
