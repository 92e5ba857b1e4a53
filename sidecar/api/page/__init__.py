"""The status page: one response, with its style and script inside, that may fetch only from us."""

import base64
import hashlib
import re
from importlib.resources import files

_IMPORT = re.compile(r'^import .*"\./(\w+\.js)";\n', re.MULTILINE)


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _bundle(name: str, seen: set[str]) -> str:
    """A module, after those that it imports. They share one scope, so no two may reuse a name."""
    if name in seen:
        return ""
    seen.add(name)
    source = _read(name)
    imported = [_bundle(each, seen) for each in _IMPORT.findall(source)]
    return "".join([*imported, _IMPORT.sub("", source)])


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


_STYLE, _SCRIPT = _read("page.css"), _bundle("main.js", set())

HTML = (
    _read("page.html")
    .replace("<style></style>", f"<style>{_STYLE}</style>")
    .replace('<script type="module"></script>', f'<script type="module">{_SCRIPT}</script>')
    .encode()
)
HEADERS = {
    "content-security-policy": "; ".join(
        [
            "default-src 'none'",
            f"script-src {_digest(_SCRIPT)}",
            f"style-src {_digest(_STYLE)}",
            "connect-src 'self'",
            "img-src data:",
            "base-uri 'none'",
            "form-action 'none'",
            "frame-ancestors 'none'",
            # The browser then refuses to parse any string as markup.
            "require-trusted-types-for 'script'",
        ]
    ),
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}
