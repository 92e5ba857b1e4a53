"""Reads the FILE argument of `inject` and `lint`."""

import sys

from sidecar.errors import ConfigError
from sidecar.manifests.stream import MAX_BYTES, Stream


def read_stream(path: str | None) -> Stream:
    if path is None and sys.stdin.isatty():
        raise ConfigError("no manifest given; name a file, or pipe one in")
    if path is None or path == "-":
        return Stream(sys.stdin.buffer.read(MAX_BYTES + 1), "stdin")
    try:
        with open(path, "rb") as file:
            return Stream(file.read(MAX_BYTES + 1), path)
    except OSError as error:
        raise ConfigError(
            f"{path}: cannot be read ({error.strerror}); name a YAML or JSON file"
        ) from None
