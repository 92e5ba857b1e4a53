"""The parsers that the table of options names.

Each takes the text as typed and `where`, the flag or annotation with which an error starts.
"""

import re
from collections.abc import Sequence
from typing import Literal

from sidecar.errors import ConfigError
from sidecar.roster import (
    DEFAULT_PORT,
    EVERY_ADDRESS,
    Endpoint,
    parse_endpoint,
    parse_number,
    parse_port,
)
from sidecar.text import plain

MOST_RESTARTS, MOST_REPEATS, LONGEST_COMMAND = 100_000, 8, 4096

PeerCheck = Literal["sidecar", "dns", "tcp"]


def parse_listen(text: str, where: str) -> Endpoint:
    if re.fullmatch(r":?[0-9]+", text):
        return Endpoint(EVERY_ADDRESS, parse_port(text.lstrip(":"), where))
    return parse_endpoint(text, DEFAULT_PORT, where)


def parse_run_id(text: str, where: str) -> str:
    if len(text) > 200 or not text.isprintable():
        raise ConfigError(f"{where}: {plain(text, 40)!r} must be at most 200 printable characters")
    return text


def parse_master_port(text: str, where: str) -> int | None:
    text = text.strip()
    return None if text.lower() == "auto" else parse_port(text, where)


def parse_peer_check(text: str, where: str) -> tuple[PeerCheck, int | None]:
    match text.strip().lower().split(":"):
        case ["sidecar"]:
            return "sidecar", None
        case ["dns"]:
            return "dns", None
        case ["tcp", port]:
            return "tcp", parse_port(port, where)
    raise ConfigError(f"{where}: {plain(text, 40)!r} is not a check; use sidecar, dns or tcp:PORT")


def parse_path(text: str, where: str) -> str:
    if len(text) > 4096 or not text.isprintable():
        raise ConfigError(
            f"{where}: {plain(text, 40)!r} is not a path of at most 4,096 printable characters"
        )
    return text


def parse_restarts(text: str, where: str) -> int:
    number = parse_number(text, where)
    if not 0 <= number <= MOST_RESTARTS:
        raise ConfigError(
            f"{where}: {number} is out of range; give 0 (stop every rank when one fails) to "
            f"{MOST_RESTARTS:,}"
        )
    return number


def parse_exit_codes(text: str, where: str) -> frozenset[int]:
    codes: set[int] = set()
    for word in text.replace(",", " ").split():
        found = re.fullmatch(r"([0-9]{1,3})(?:-([0-9]{1,3}))?", word)
        if not found or not 0 < int(found[1]) <= int(found[2] or found[1]) < 256:
            raise ConfigError(
                f"{where}: {plain(word, 40)!r} is not a failure's exit code; "
                "list numbers from 1 to 255, as in 2,64-78"
            )
        codes.update(range(int(found[1]), int(found[2] or found[1]) + 1))
    return frozenset(codes)


def parse_seconds(text: str, where: str) -> float:
    if not re.fullmatch(r"[0-9]{1,5}(\.[0-9]{0,9})?|\.[0-9]{1,9}", text.strip()):
        raise ConfigError(
            f"{where}: {plain(text, 40)!r} is not a number of seconds; give one such as 60"
        )
    return float(text)


def parse_positive_seconds(text: str, where: str) -> float:
    if not (seconds := parse_seconds(text, where)):
        raise ConfigError(f"{where}: 0 seconds is too short; give a number above 0")
    return seconds


def parse_deadline(text: str, where: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = -1
    if not (seconds == 0 or 0.001 <= seconds < 10**9):
        raise ConfigError(
            f"{where}: {plain(text, 40)!r} is out of range; give seconds, or 0 for no limit"
        )
    return seconds


def parse_commands(given: Sequence[str], where: str) -> tuple[str, ...]:
    commands = tuple(dict.fromkeys(filter(None, map(str.strip, given))))
    _check_count(len(commands), where)
    for command in commands:
        if len(command) > LONGEST_COMMAND or re.search("[\0\ud800-\udfff]", command):
            raise ConfigError(
                f"{where}: {plain(command, 40)!r} is not text of at most {LONGEST_COMMAND:,} "
                "characters; put it in a script"
            )
    return commands


def parse_ports(given: Sequence[str], where: str) -> tuple[int, ...]:
    words = " ".join(given).replace(",", " ").split()
    ports = tuple(dict.fromkeys(parse_port(word, where) for word in words))
    _check_count(len(ports), where)
    return ports


def _check_count(count: int, where: str) -> None:
    if count > MOST_REPEATS:
        raise ConfigError(f"{where}: {count} are too many; give at most {MOST_REPEATS}")
