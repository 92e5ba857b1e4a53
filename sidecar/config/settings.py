"""From options as typed to settings that are known to make sense together."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sidecar.config import command
from sidecar.config.conflicts import check_conflicts
from sidecar.config.pod import Pod
from sidecar.config.requirements import Requirement, parse_requirements
from sidecar.errors import ConfigError
from sidecar.roster import (
    DEFAULT_PORT,
    Endpoint,
    NotListed,
    Roster,
    check_rank,
    check_size,
    parse_endpoint,
    parse_number,
    parse_peers,
    parse_port,
)
from sidecar.text import plain

DEFAULT_MASTER_PORT = 29500
EVERY_ADDRESS = ""

PeerCheck = Literal["sidecar", "dns", "tcp"]


@dataclass(frozen=True)
class Options:
    """The group options, each from its flag or else its variable; None where neither is set."""

    peers: str | None = None
    peers_file: str | None = None
    size: str | None = None
    rank: str | None = None
    beyond_roster: str | None = None
    listen: str | None = None
    run_id: str | None = None
    peer_check: str | None = None
    require: tuple[str, ...] = ()
    master_port: str | None = None
    leader_first: bool = False
    state_dir: str | None = None
    needs_waiter: bool = False
    restarts: str | None = None
    fatal_exit_codes: str | None = None
    stop_grace: str | None = None
    preflight: str | None = None
    check: tuple[str, ...] = ()
    agree: tuple[str, ...] = ()
    check_timeout: str | None = None
    expect_port: tuple[str, ...] = ()


@dataclass(frozen=True)
class Settings:
    roster: Roster  # with `--peer-check tcp:PORT`, every entry has that port
    rank: int
    listen: Endpoint = field(default=Endpoint(EVERY_ADDRESS, DEFAULT_PORT))
    pod: Pod = field(default_factory=Pod)
    solo: bool = False  # `--peers none`: the roster is just loopback, and nothing is probed
    derived: str = ""  # what discovery found, and where; for the log
    run_id: str = ""
    peer_check: PeerCheck = "sidecar"
    requirements: tuple[Requirement, ...] = ()
    master_port: int | None = DEFAULT_MASTER_PORT  # None: the leader picks one
    leader_first: bool = False
    state_dir: Path | None = None
    needs_waiter: bool = False
    may_finish: bool = False  # this pod is shut down when its work is done, as a Job's is
    restarts: int | None = None
    fatal_exit_codes: frozenset[int] = frozenset()
    stop_grace: float = command.STOP_GRACE
    preflight: str = "warn"
    checks: tuple[str, ...] = ()
    agree: tuple[str, ...] = ()
    check_timeout: float = command.CHECK_TIMEOUT
    expected_ports: tuple[int, ...] = ()

    @property
    def needs_command(self) -> bool:
        """Whether the pod counts only with a waiter in the trainer's own container."""
        return self.restarts is not None or bool(self.checks or self.agree)

    @property
    def size(self) -> int:
        return len(self.roster)

    @property
    def outside(self) -> bool:
        """Whether this pod is not in the roster, and so waits for all of it."""
        return self.rank >= self.size


def make_settings(options: Options, pod: Pod, environ: Mapping[str, str]) -> Settings:
    listen = _listen(options.listen)
    solo = (options.peers or "").strip().lower() == "none"
    peer_check, peer_port = _peer_check(options.peer_check)
    try:
        roster, rank, derived = _group(options, solo, peer_check != "sidecar", listen, pod, environ)
    except NotListed as error:
        if options.beyond_roster != "pass":
            raise
        solo, roster, rank = True, (Endpoint("127.0.0.1", listen.port),), 0
        derived = f"this pod is beyond the roster, so it waits for no peer ({error.fact})"
    if peer_port:
        roster = tuple(Endpoint(peer.host, peer_port) for peer in roster)
    if options.leader_first and options.master_port is None:
        raise ConfigError(
            "--leader-first: waiting for the wrong port would hang the job; "
            "set --master-port to the one that the leader's trainer listens on"
        )
    settings = Settings(
        roster=roster,
        rank=rank,
        listen=listen,
        pod=pod,
        solo=solo,
        derived=derived,
        run_id=_run_id(options.run_id or ""),
        peer_check=peer_check,
        requirements=parse_requirements(options.require),
        master_port=_master_port(options.master_port),
        leader_first=options.leader_first,
        state_dir=Path(options.state_dir) if options.state_dir else None,
        needs_waiter=options.needs_waiter,
        may_finish="JOB_COMPLETION_INDEX" in environ,
        restarts=command.parse_restarts(options.restarts),
        fatal_exit_codes=command.parse_exit_codes(options.fatal_exit_codes or ""),
        stop_grace=command.parse_seconds(options.stop_grace, "--stop-grace", command.STOP_GRACE),
        preflight=command.parse_mode(options.preflight),
        checks=command.parse_commands(options.check, "--check"),
        agree=command.parse_commands(options.agree, "--agree"),
        check_timeout=command.parse_seconds(
            options.check_timeout, "--check-timeout", command.CHECK_TIMEOUT
        ),
        expected_ports=command.parse_ports(options.expect_port),
    )
    check_conflicts(settings, environ)
    return settings


def _group(
    options: Options,
    solo: bool,
    may_be_outside: bool,
    listen: Endpoint,
    pod: Pod,
    environ: Mapping[str, str],
) -> tuple[Roster, int, str]:
    size = None if options.size is None else parse_number(options.size, "--size")
    rank = None if options.rank is None else parse_number(options.rank, "--rank")
    if size is not None:
        check_size(size, "--size")
    if options.peers and options.peers_file:
        raise ConfigError("--peers and --peers-file both name the group; give one of them")
    if solo:
        if size not in (None, 1):
            raise ConfigError(f"--peers: 'none' is this pod alone, but --size is {size}")
        roster: Roster = (Endpoint("127.0.0.1", listen.port),)
        rank = rank or 0
    elif options.peers and rank is not None and (size or "{rank}" not in options.peers):
        roster = parse_peers(options.peers, size, listen.port)
    else:
        from sidecar.config.group import find_group  # a pod that is told everything skips this

        return find_group(
            options.peers, options.peers_file, size, rank, may_be_outside, listen, pod, environ
        )
    check_rank(rank, len(roster), "--rank")
    return roster, rank, ""


def _listen(text: str | None) -> Endpoint:
    if text is None:
        return Endpoint(EVERY_ADDRESS, DEFAULT_PORT)
    if re.fullmatch(r":?[0-9]+", text):
        return Endpoint(EVERY_ADDRESS, parse_port(text.lstrip(":"), "--listen"))
    return parse_endpoint(text, DEFAULT_PORT, "--listen")


def _run_id(text: str) -> str:
    if len(text) > 200 or not text.isprintable():
        raise ConfigError(f"--run-id: {plain(text, 40)!r} must be at most 200 printable characters")
    return text


def _master_port(text: str | None) -> int | None:
    if text is None:
        return DEFAULT_MASTER_PORT
    text = text.strip()
    return None if text.lower() == "auto" else parse_port(text, "--master-port")


def _peer_check(text: str | None) -> tuple[PeerCheck, int | None]:
    match (text or "sidecar").strip().lower().split(":"):
        case ["sidecar"]:
            return "sidecar", None
        case ["dns"]:
            return "dns", None
        case ["tcp", port]:
            return "tcp", parse_port(port, "--peer-check")
    raise ConfigError(
        f"--peer-check: {plain(text or '', 40)!r} is not a check; use sidecar, dns or tcp:PORT"
    )
