"""From options as typed to settings that are known to make sense together."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from sidecar.config.conflicts import check_conflicts
from sidecar.config.option import OptionError
from sidecar.config.options import GROUP_OPTIONS
from sidecar.config.pod import Pod
from sidecar.config.requirements import Requirement
from sidecar.config.values import PeerCheck
from sidecar.errors import ConfigError
from sidecar.roster import Endpoint, NotListed, Roster, check_rank, check_size, parse_peers

# The group options by `Option.key`, each from its flag or else its variable.
Options = dict[str, Any]

_DEFAULTS = {option.key: option.read(None) for option in GROUP_OPTIONS}
# A setting has the name of its option, except for these.
_PLURALS = {"require": "requirements", "check": "checks", "expect_port": "expected_ports"}


@dataclass(frozen=True)
class Settings:
    roster: Roster  # with `--peer-check tcp:PORT`, every entry has that port
    rank: int
    listen: Endpoint = _DEFAULTS["listen"]
    pod: Pod = field(default_factory=Pod)
    solo: bool = False  # `--peers none`: the roster is just loopback, and nothing is probed
    derived: str = ""  # what discovery found, and where; for the log
    run_id: str = ""
    peer_check: PeerCheck = "sidecar"
    requirements: tuple[Requirement, ...] = ()
    master_port: int | None = _DEFAULTS["master_port"]  # None: the leader picks one
    leader_first: bool = False
    state_dir: Path | None = None
    needs_waiter: bool = False
    may_finish: bool = False  # this pod is shut down when its work is done, as a Job's is
    restarts: int | None = None
    fatal_exit_codes: frozenset[int] = frozenset()
    stop_grace: float = _DEFAULTS["stop_grace"]
    has_stop_grace: bool = False  # The user gave it.
    diagnose: bool = False
    stall_after: float | None = None
    progress_file: str | None = None  # a path in the trainer's container
    on_stall: Literal["report", "restart"] = _DEFAULTS["on_stall"]
    preflight: str = _DEFAULTS["preflight"]
    checks: tuple[str, ...] = ()
    agree: tuple[str, ...] = ()
    check_timeout: float = _DEFAULTS["check_timeout"]
    expected_ports: tuple[int, ...] = ()

    @property
    def needs_command(self) -> bool:
        """Whether the pod counts only with a waiter in the trainer's own container."""
        return self.restarts is not None or bool(self.diagnose or self.checks or self.agree)

    @property
    def size(self) -> int:
        return len(self.roster)

    @property
    def outside(self) -> bool:
        """Whether this pod is not in the roster, and so waits for all of it."""
        return self.rank >= self.size


def make_settings(options: Options, pod: Pod, environ: Mapping[str, str]) -> Settings:
    values = {
        _PLURALS.get(option.key, option.key): option.read(options.get(option.key))
        for option in GROUP_OPTIONS
    }
    values["peer_check"], peer_port = values["peer_check"]
    values["diagnose"] |= values["stall_after"] is not None
    solo = (values["peers"] or "").strip().lower() == "none"
    try:
        roster, rank, derived = _group(values, solo, pod, environ)
    except NotListed as error:
        if values["beyond_roster"] != "pass":
            raise
        solo, roster, rank = True, (Endpoint("127.0.0.1", values["listen"].port),), 0
        derived = f"this pod is beyond the roster, so it waits for no peer ({error.fact})"
    if peer_port:
        roster = tuple(Endpoint(peer.host, peer_port) for peer in roster)
    if values["leader_first"] and options.get("master_port") is None:
        raise OptionError(
            "leader-first",
            "--leader-first: waiting for the wrong port would hang the job; "
            "set --master-port to the one that the leader's trainer listens on",
        )
    values |= {"roster": roster, "rank": rank, "solo": solo, "derived": derived, "pod": pod}
    values["has_stop_grace"] = options.get("stop_grace") is not None
    values["may_finish"] = "JOB_COMPLETION_INDEX" in environ
    settings = Settings(**{each.name: values[each.name] for each in fields(Settings)})
    check_conflicts(settings, environ)
    return settings


def _group(
    values: Mapping[str, Any], solo: bool, pod: Pod, environ: Mapping[str, str]
) -> tuple[Roster, int, str]:
    peers, peers_file, listen = values["peers"], values["peers_file"], values["listen"]
    size, rank = values["size"], values["rank"]
    if size is not None:
        check_size(size, "--size")
    if peers and peers_file:
        raise ConfigError("--peers and --peers-file both name the group; give one of them")
    if solo:
        if size not in (None, 1):
            raise ConfigError(f"--peers: 'none' is this pod alone, but --size is {size}")
        roster: Roster = (Endpoint("127.0.0.1", listen.port),)
        rank = rank or 0
    elif peers and rank is not None and (size or "{rank}" not in peers):
        roster = parse_peers(peers, size, listen.port)
    else:
        from sidecar.config.group import find_group  # a pod that is told everything skips this

        may_be_outside = values["peer_check"] != "sidecar"
        return find_group(peers, peers_file, size, rank, may_be_outside, listen, pod, environ)
    check_rank(rank, len(roster), "--rank")
    return roster, rank, ""
