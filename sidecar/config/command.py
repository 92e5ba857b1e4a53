"""The options about the trainer's command: its restarts, and the checks before it."""

import re
from collections.abc import Sequence

from sidecar.errors import ConfigError
from sidecar.roster import parse_number, parse_port
from sidecar.text import plain

STOP_GRACE, CHECK_TIMEOUT = 10.0, 60.0
MOST_RESTARTS, MOST_REPEATS, LONGEST_COMMAND = 100_000, 8, 4096


def parse_restarts(text: str | None) -> int | None:
    number = None if text is None else parse_number(text, "--restarts")
    if number is not None and not 0 <= number <= MOST_RESTARTS:
        raise ConfigError(
            f"--restarts: {number} is out of range; give 0 (stop every rank when one fails) to "
            f"{MOST_RESTARTS:,}"
        )
    return number


def parse_exit_codes(text: str) -> frozenset[int]:
    codes: set[int] = set()
    for word in text.replace(",", " ").split():
        found = re.fullmatch(r"([0-9]{1,3})(?:-([0-9]{1,3}))?", word)
        if not found or not 0 < int(found[1]) <= int(found[2] or found[1]) < 256:
            raise ConfigError(
                f"--fatal-exit-codes: {plain(word, 40)!r} is not a failure's exit code; "
                "list numbers from 1 to 255, as in 2,64-78"
            )
        codes.update(range(int(found[1]), int(found[2] or found[1]) + 1))
    return frozenset(codes)


def parse_seconds(text: str | None, flag: str, default: float) -> float:
    if text is None:
        return default
    if not re.fullmatch(r"[0-9]{1,5}(\.[0-9]{0,9})?|\.[0-9]{1,9}", text.strip()):
        raise ConfigError(
            f"{flag}: {plain(text, 40)!r} is not a number of seconds; give one such as {default:g}"
        )
    return float(text)


def parse_mode(text: str | None) -> str:
    if text not in (None, "warn", "strict", "off"):
        raise ConfigError(f"--preflight: {plain(text or '', 40)!r} is not warn, strict or off")
    return text or "warn"


def parse_commands(given: Sequence[str], flag: str) -> tuple[str, ...]:
    commands = tuple(dict.fromkeys(filter(None, map(str.strip, given))))
    _check_count(len(commands), flag)
    for command in commands:
        if len(command) > LONGEST_COMMAND or re.search("[\0\ud800-\udfff]", command):
            raise ConfigError(
                f"{flag}: {plain(command, 40)!r} is not text of at most {LONGEST_COMMAND:,} "
                "characters; put it in a script"
            )
    return commands


def parse_ports(given: Sequence[str]) -> tuple[int, ...]:
    words = " ".join(given).replace(",", " ").split()
    ports = tuple(dict.fromkeys(parse_port(word, "--expect-port") for word in words))
    _check_count(len(ports), "--expect-port")
    return ports


def _check_count(count: int, flag: str) -> None:
    if count > MOST_REPEATS:
        raise ConfigError(f"{flag}: {count} are too many; give at most {MOST_REPEATS}")
