#!/usr/bin/env python3
"""Wait until this pod's Muster sidecar releases it, then exit 0 or run CMD in place.

CMD gets the launch environment (MASTER_ADDR, NODE_RANK and so on), except what is already set.
Exit codes: 0 released, 124 the deadline passed, 2 bad usage, 126 or 127 CMD cannot be run.
"""

# One file, the standard library only, and Python 3.6: it also runs in the training image.

import argparse
import fcntl
import json
import os
import re
import signal
import socket
import sys
import time
from typing import Any, Dict, List, Mapping, NoReturn, Optional, Tuple

DEFAULT_URL = "http://127.0.0.1:7411"
DEFAULT_TIMEOUT = "600"
TIMED_OUT = 124
STARTING_ANYWAY = "; starting anyway"
TWINS = ("MASTER_ADDR", "MASTER_PORT", "NNODES", "NODE_RANK")  # torchrun reads each as PET_<name>

_MOST_BYTES = 4 << 20
_HOLD = 1.0
_MEMORY = 30.0
_URL = re.compile(
    r"(?:http://)?(?:\[([0-9a-fA-F:.]+)\]|([A-Za-z0-9_-]{1,63}(?:\.[A-Za-z0-9_-]{1,63})*\.?))(?::([0-9]{1,5}))?/?"
)

Json = Dict[str, Any]


def parse_url(url: str) -> Tuple[str, int]:
    found = _URL.fullmatch(url)
    if not found or not 0 < int(found.group(3) or 7411) < 65536:
        raise ValueError(f"{url[:80]!r} is not a sidecar's address; give one like {DEFAULT_URL}")
    return found.group(1) or found.group(2), int(found.group(3) or 7411)


def parse_timeout(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?|\.[0-9]+", text.strip()):
        raise ValueError(f"{text[:40]!r} is not a number of seconds; give one, or 0 for no limit")
    return float(text)


def get(url: str, path: str, patience: float) -> Tuple[int, Json]:
    """A bare socket heeds no proxy variable, and spares us the 25 ms that urllib takes to load."""
    deadline = time.monotonic() + patience
    host, port = parse_url(url)
    reply = b""
    with socket.create_connection((host.encode(), port), patience) as sock:  # type: ignore[arg-type]
        sock.sendall(f"GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
        while len(reply) < _MOST_BYTES * 8:
            sock.settimeout(max(0.001, deadline - time.monotonic()))
            data = sock.recv(1 << 18)
            if not data or time.monotonic() > deadline:
                break
            reply += data
    head, _, body = reply.partition(b"\r\n\r\n")
    try:
        status, fields = int(head.split()[1]), json.loads(body.decode())
    except (ValueError, IndexError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise ConnectionError("what answers is not Muster" if reply else "connection closed")
    return status, fields


def merged(current: Mapping[str, str], launch: Mapping[str, str]) -> Dict[str, str]:
    """`current` with the launch environment. What is set stays, and X and PET_X are one setting."""
    # A Service named `master` makes the kubelet set MASTER_PORT=tcp://10.0.0.1:80.
    given = {
        name: value
        for name, value in current.items()
        if value and not (name == "MASTER_PORT" and re.match("(tcp|udp)://", value))
    }
    result = dict(current)
    for name, value in launch.items():
        plain = name[4:] if name.startswith("PET_") else name
        forms = [name, plain, "PET_" + plain] if plain in TWINS else [name]
        result[name] = next((given[form] for form in forms if form in given), value)
    return result


def inherited() -> Dict[str, str]:
    """The environment that we were given, without the LC_CTYPE that Python may have added."""
    environment = dict(os.environ)
    try:
        with open("/proc/self/environ", "rb") as original:
            if b"\0LC_CTYPE=" not in b"\0" + original.read():
                environment.pop("LC_CTYPE", None)
    except OSError:
        pass
    return environment


def gist(summary: str) -> str:
    """A summary without its running times."""
    return re.sub(r" (for|after) [0-9hms]+", "", summary)


def printable(text: str) -> str:
    return "".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in text[:1000])


def say(text: str) -> None:
    try:
        print("muster: " + printable(text), file=sys.stderr, flush=True)
    except OSError:
        return  # nobody is reading


class RecentSummaries:
    """The recent summaries, to tell the one that explains a timeout.

    When one pod times out it stops counting, and then the others see that pod as the problem.
    """

    def __init__(self) -> None:
        self._best = self._latest = "the sidecar has not answered"
        self._present, self._when = -1, 0.0

    def note(self, summary: str, present: int = -1) -> None:
        self._latest = summary
        if present >= self._present or time.monotonic() - self._when > _MEMORY:
            self._best, self._present, self._when = summary, present, time.monotonic()

    def tell(self, timeout: float, outcome: str = "") -> List[str]:
        lines = [self._best] + ["now: " + self._latest] * (self._latest != self._best)
        for line in [f"not released within {timeout:g}s{outcome}", *lines]:
            say(line)
        return lines

    def give_up(self, timeout: float) -> int:
        lines = self.tell(timeout)
        path = os.environ.get("MUSTER_TERMINATION_LOG")
        try:  # the kubelet provides the default one; do not create it elsewhere
            flags = os.O_WRONLY | os.O_TRUNC | (os.O_CREAT if path else 0)
            with open(os.open(path or "/dev/termination-log", flags, 0o644), "wb") as log:
                log.write("\n".join(lines).encode(errors="replace"))
        except OSError:
            pass
        return TIMED_OUT


class Waiter:
    def __init__(self, url: Optional[str], state_dir: Optional[str]) -> None:
        self.story = RecentSummaries()
        self._url, self._state_dir = url, state_dir
        self._lock: Optional[int] = None
        self._shown, self._shown_at = "", time.monotonic() - 0.5
        self._quiet_for = 30.0

    def wait(self, timeout: float, live: bool, with_env: bool) -> Optional[Json]:
        """The launch environment (empty unless asked for), or None at the deadline."""
        deadline = time.monotonic() + (timeout or float("inf"))
        while True:
            began = time.monotonic()
            try:
                launch = self._attempt(deadline, live, with_env)
            except OSError as error:
                why = (error.strerror or str(error)).lower().replace("muster", "Muster")
                self._note(f"no sidecar at {self._address()}: {why} (is `muster serve` running?)")
            else:
                if launch is not None:
                    return launch
            if time.monotonic() >= deadline:
                return None
            time.sleep(max(0.0, min(began + 0.05, deadline) - time.monotonic()))

    def _attempt(self, deadline: float, live: bool, with_env: bool) -> Optional[Json]:
        self._take_lock()
        url = self._address()
        for query in ["", "&live=true"][: 1 + live]:
            hold = max(0.0, min(_HOLD, deadline - time.monotonic()))
            status, fields = get(url, f"/ready?wait={hold:.3f}{query}", hold + 2)
            summary, present = fields.get("summary"), fields.get("present")
            if not isinstance(summary, str) or not isinstance(present, int):
                raise ConnectionError("what answers is not Muster")
            if not self._is_ours(fields):
                self._note(
                    f"the sidecar at {url} does not use {self._state_dir}, so it is another pod's "
                    "(two hostNetwork jobs on one node and port?)"
                )
                return None
            if status != 200 or fields.get("ready") is not True:
                self._note(summary, present)
                return None
        launch: Json = {}
        if with_env:
            status, launch = get(url, "/env?format=json", 5)
        if status != 200:
            return None
        say(str(summary))
        return launch

    def _take_lock(self) -> None:
        """Tells the sidecar that someone is waiting, until this process exits or runs CMD."""
        if self._lock is None and self._state_dir and os.path.isdir(self._state_dir):
            try:
                self._lock = os.open(self._state_dir, os.O_RDONLY)
                fcntl.flock(self._lock, fcntl.LOCK_SH)
            except OSError as error:
                self._lock = -1
                say(f"cannot lock {self._state_dir} ({error.strerror}); --needs-waiter needs that")

    def _address(self) -> str:
        return self._url or stored_url(self._state_dir)

    def _is_ours(self, fields: Json) -> bool:
        if not self._state_dir:
            return True
        try:
            status = os.stat(self._state_dir)
        except OSError:
            return False
        if fields.get("state_dir_mark") == f"{status.st_dev}:{status.st_ino}":
            return True
        latch = _stored(self._state_dir).get("latch")  # sandboxes may number one volume twice
        return isinstance(latch, dict) and latch.get("incarnation", 0) == fields.get("incarnation")

    def _note(self, summary: str, present: int = -1) -> None:
        """Show changes, at most one a second, and an ever rarer reminder."""
        self.story.note(summary, present)
        quiet = time.monotonic() - self._shown_at
        if gist(summary) != self._shown and quiet >= 1:
            self._quiet_for = 30.0
        elif quiet >= self._quiet_for:
            self._quiet_for = min(self._quiet_for * 2, 900.0)
        else:
            return
        self._shown, self._shown_at = gist(summary), time.monotonic()
        say(summary)


def explain(url: Optional[str], state_dir: Optional[str]) -> int:
    """For a readiness probe, whose output becomes an Event: fails only while a waiter is held."""
    try:
        _, fields = get(url or stored_url(state_dir), "/ready", 2)
    except OSError:
        return 0
    if fields.get("ready") or not fields.get("waiter"):
        return 0
    print(printable(gist(str(fields.get("summary")))))
    return 1


def stored_url(state_dir: Optional[str]) -> str:
    url = _stored(state_dir).get("url") if state_dir else None
    return url if isinstance(url, str) and _URL.fullmatch(url) else DEFAULT_URL


def _stored(state_dir: str) -> Json:
    try:
        with open(os.path.join(state_dir, "state.json"), "rb") as file:
            state = json.loads(file.read(_MOST_BYTES).decode())
    except (OSError, ValueError, RecursionError):
        return {}
    return state if isinstance(state, dict) else {}


def cannot_run(program: str, error: OSError) -> int:
    say(f"cannot run {program!r}: {(error.strerror or '').lower()} (check the command and PATH)")
    return 127 if isinstance(error, FileNotFoundError) else 126


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(message + "; see --help")
        sys.exit(2)


def _parse(argv: List[str], home: Optional[str]) -> Tuple[argparse.Namespace, List[str]]:
    parser = _Parser(
        prog="muster wait",
        usage="%(prog)s [OPTIONS] [-- CMD...]",
        description=__doc__,
        allow_abbrev=False,
    )
    for flag, metavar, default, text in [
        (
            "--url",
            "U",
            None,
            f"the sidecar; default: as the state directory says, or {DEFAULT_URL}",
        ),
        ("--state-dir", "D", home, "the pod's shared volume; needed with --needs-waiter"),
        ("--timeout", "S", DEFAULT_TIMEOUT, "seconds; default 600; 0 waits for ever"),
        ("--on-timeout", "fail|start", "fail", "exit 124 (the default), or go on regardless"),
    ]:
        variable = "MUSTER_" + flag[2:].replace("-", "_").upper()
        value = os.environ.get(variable) or default
        parser.add_argument(flag, metavar=metavar, default=value, help=f"{text} [{variable}]")
    parser.add_argument(
        "--live", action="store_true", help="also wait until the group is whole now"
    )
    parser.add_argument(
        "--explain", action="store_true", help="look once; if a waiter is held, say why and exit 1"
    )
    split = argv.index("--") if "--" in argv else len(argv)
    options, strays = parser.parse_known_args(argv[:split])
    if strays:
        parser.error(f"{strays[0]!r} is not an option; a command goes after --")
    if options.on_timeout not in ("fail", "start"):
        parser.error(f"--on-timeout: {options.on_timeout[:40]!r} is not fail or start")
    try:
        flag = "--timeout"
        options.timeout = parse_timeout(options.timeout)
        flag = "--url"
        parse_url(options.url or DEFAULT_URL)
    except ValueError as error:
        parser.error(f"{flag}: {error}")
    return options, argv[split + 1 :]


def main(argv: List[str], home: Optional[str] = None) -> int:
    options, command = _parse(argv, home)
    if options.explain:
        return explain(options.url, options.state_dir)
    for number in (signal.SIGTERM, signal.SIGINT):  # as PID 1 we would ignore them
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    waiter = Waiter(options.url, options.state_dir)
    launch = waiter.wait(options.timeout, options.live, with_env=bool(command))
    if launch is None:
        if options.on_timeout == "fail":
            return waiter.story.give_up(options.timeout)
        waiter.story.tell(options.timeout, STARTING_ANYWAY)
        launch = {}
    if not command:
        return 0
    for number in (
        signal.SIGPIPE,
        signal.SIGXFSZ,
    ):  # Python ignores these, and CMD would inherit that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0] or " ", command, merged(inherited(), launch))
    except OSError as error:
        return cannot_run(command[0], error)


if __name__ == "__main__":
    _here = os.path.dirname(os.path.abspath(__file__))
    _in_state_dir = os.path.basename(__file__) == "muster-wait.py"
    sys.exit(main(sys.argv[1:], _here if _in_state_dir else None))
