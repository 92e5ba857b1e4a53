"""`--peers-file`: a hostfile as MPI, DeepSpeed, Volcano or a text editor wrote it."""

import json
import re

from sidecar.errors import ConfigError
from sidecar.roster import check_size, is_address, parse_host
from sidecar.text import plain

_MOST_BYTES = 8 << 20
# What launchers put after the host: `slots=8`, `max_slots = 16`, or a bare count.
_ATTRIBUTES = re.compile(r"(?:\s+(?:[\w-]+\s*=\s*[^\s=]+|[0-9]+))*")


def read_hostfile(path: str, source: str) -> list[str]:
    """The hosts, in rank order. Errors start with `source`."""
    try:
        with open(path, "rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"{source}: cannot be read ({error.strerror}); check the path and its volume mount"
        ) from None
    if len(content) > _MOST_BYTES:
        raise ConfigError(f"{source}: is over {_MOST_BYTES >> 20} MiB; give one host a line")
    return parse_hostfile(content, source)


def parse_hostfile(content: bytes, source: str) -> list[str]:
    # Bytes of another encoding do no harm in a comment.
    text = content.decode(json.detect_encoding(content), errors="replace")
    lines: dict[str, int] = {}  # host -> the line that names it
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        # Files joined with `cat` keep their byte order marks.
        if line := line.partition("#")[0].replace("\ufeff", "").strip():
            host = _host(line, f"{source}, line {number}")
            if lines.setdefault(host, number) != number:
                raise ConfigError(
                    f"{source}, line {number}: '{host}' is listed twice, first on line "
                    f"{lines[host]}; list each pod once"
                )
            check_size(len(lines), f"{source}, line {number}")
    if not lines:
        raise ConfigError(f"{source}: names no pods; give one host a line")
    return list(lines)


def _host(line: str, where: str) -> str:
    word = line.split(maxsplit=1)[0]
    if not _ATTRIBUTES.fullmatch(line, len(word)):
        raise ConfigError(
            f"{where}: {plain(line, 80)!r} is more than a host and its slots; give one host a line"
        )
    if not is_address(word):
        # Open MPI allows `user@host`. MPICH's `host:8` counts slots.
        word = re.sub(r"^[\w.-]+@|:[0-9]+$", "", word)
        if bracketed := re.fullmatch(r"\[(.*)\]", word):
            word = bracketed[1]
    return parse_host(word.removesuffix("."), where).removesuffix(".")
