"""From options as typed to settings that are known to make sense together."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

from sidecar.config.discovery.facts import PlatformFacts
from sidecar.config.group import alone, find_group
from sidecar.config.options import GROUP_OPTIONS, OptionError
from sidecar.config.pod import Pod
from sidecar.config.settings import Settings
from sidecar.errors import ConfigError
from sidecar.roster import Endpoint, NotListed, same_host

# The group options by `Option.key`, each from its flag or else its variable.
Options = dict[str, Any]

# A setting has the name of its option, except for these.
_PLURALS = {"require": "requirements", "check": "checks", "expect_port": "expected_ports"}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")

Conflicts = Iterator[tuple[str, str]]  # Each is an option's name, and what is wrong with it.


def make_settings(options: Options, pod: Pod, environ: Mapping[str, str]) -> Settings:
    values = {
        _PLURALS.get(option.key, option.key): option.read(options.get(option.key))
        for option in GROUP_OPTIONS
    }
    values["peer_check"], peer_port = values["peer_check"]
    is_asked = values["diagnose"] and options.get("diagnose") is not None
    values["has_diagnose"] = is_asked or values["stall_after"] is not None
    values["diagnose"] |= values["has_diagnose"]
    solo = (values["peers"] or "").strip().lower() == "none"
    facts = PlatformFacts(environ, pod, values["size"], values["rank"])
    given = values["peers"], values["peers_file"], values["listen"]
    try:
        roster, rank, derived = find_group(facts, *given, values["peer_check"] != "sidecar")
    except NotListed as error:
        if values["beyond_roster"] != "pass":
            raise
        solo, roster, rank = True, alone(values["listen"]), 0
        derived = f"this pod is beyond the roster, so it waits for no peer ({error.fact})"
    if peer_port:
        roster = tuple(Endpoint(peer.host, peer_port) for peer in roster)
    if values["leader_first"] and options.get("master_port") is None:
        problem = "--leader-first: waiting for the wrong port would hang the job"
        fix = "set --master-port to the one that the leader's trainer listens on"
        raise OptionError("leader-first", f"{problem}; {fix}")
    values |= {"roster": roster, "rank": rank, "solo": solo, "derived": derived, "pod": pod}
    values["has_stop_grace"] = options.get("stop_grace") is not None
    values["may_finish"] = "JOB_COMPLETION_INDEX" in environ
    settings = Settings(**{each.name: values[each.name] for each in fields(Settings)})
    _check_conflicts(settings, environ)
    return settings


def _check_conflicts(settings: Settings, environ: Mapping[str, str]) -> None:
    """Refuse settings that are each valid, but together would hold the job for ever."""
    found = [*_of_one_pod(settings)]
    if not settings.solo:
        _check_spellings(settings)
        found += _without_sidecars(settings) if settings.peer_check != "sidecar" else ()
        found += _of_requirements(settings, environ)
        found += _of_leader_first(settings, environ) if settings.leader_first else ()
    for name, problem in found:
        raise OptionError(name, f"--{name}: {problem}")


def _of_one_pod(settings: Settings) -> Conflicts:
    if settings.needs_waiter and not settings.state_dir:
        yield "needs-waiter", "the waiter needs a directory to lock; set --state-dir"
    if settings.master_port == settings.listen.port:
        problem = "is also the sidecar's own port, so the trainer could not listen on it"
        yield "master-port", f"{settings.master_port} {problem}; change it, or --listen"
    if settings.fatal_exit_codes and settings.restarts is None:
        yield "fatal-exit-codes", "nothing is restarted without --restarts; set that too"
    if settings.progress_file and settings.stall_after is None:
        yield "progress-file", "nothing watches it without --stall-after; set that too"
    if settings.on_stall == "restart" and settings.stall_after is None:
        yield "on-stall", "no stall is noticed without --stall-after; set that too"
    if settings.on_stall == "restart" and settings.restarts is None:
        yield "on-stall", "nothing is restarted without --restarts; set that too"


def _check_spellings(settings: Settings) -> None:
    """Refuse two entries that the DNS search list turns into the same name."""
    ranks = {(host.rstrip("."), port): rank for rank, (host, port) in enumerate(settings.roster)}
    for rank, (host, port) in enumerate(settings.roster):
        for suffix in settings.pod.dns.search:
            if (other := ranks.get((f"{host}.{suffix}", port))) is not None:
                raise ConfigError(
                    f"one pod is in the peer list twice, as '{host}' (rank {rank}) and "
                    f"'{settings.roster[other].host}' (rank {other}); list each pod once"
                )


def _without_sidecars(settings: Settings) -> Conflicts:
    fix = "drop --peer-check"
    if settings.restarts is not None:
        yield "restarts", f"only sidecars can stop ranks; {fix}"
    if settings.agree:
        yield "agree", f"only sidecars can compare ranks; {fix}"
    if settings.stall_after is not None:
        yield "stall-after", f"only sidecars can tell whether every rank is quiet; {fix}"
    if settings.leader_first:
        either = f"{fix}, or have the workers --require tcp://LEADER:PORT instead"
        yield "leader-first", f"only the leader's sidecar can tell that its port listens; {either}"
    if settings.master_port is None:
        problem = "'auto' needs the leader's sidecar to pass its choice on"
        yield "master-port", f"{problem}; {fix}, or give a port"


def _of_requirements(settings: Settings, environ: Mapping[str, str]) -> Conflicts:
    master_ports = {settings.master_port, *_trainer_ports(environ).values()}
    # Without sidecars each pod decides alone, so only this one is sure to be held.
    own = settings.roster[settings.rank : settings.rank + 1]
    held = settings.roster if settings.peer_check == "sidecar" else own
    for wanted in settings.requirements:
        members = [peer for peer in held if same_host(peer.host, wanted.host)]
        is_own = f"{wanted.label!r} is this group's own"
        if wanted.port in master_ports and (members or wanted.host in _LOOPBACK):
            fix = "remove it, and use --leader-first to start rank 0 first"
            yield "require", f"{is_own} master port, which opens only after the release; {fix}"
        is_gate = wanted.path.partition("?")[0] in ("/ready", "/env")
        if is_gate and any(peer.port == wanted.port for peer in members):
            yield "require", f"{is_own} gate, which would wait for itself; remove it"


def _of_leader_first(settings: Settings, environ: Mapping[str, str]) -> Conflicts:
    """The launch environment overwrites nothing, so the trainer would listen where these say."""
    for variable, port in _trainer_ports(environ).items():
        if port != settings.master_port:
            problem = f"waits for --master-port {settings.master_port or 'auto'}, but {variable}"
            yield "leader-first", f"{problem} tells the trainer to use {port}; make them the same"
    for variable in ("MASTER_ADDR", "PET_MASTER_ADDR"):
        master = environ.get(variable, "").lower()
        ranks = [rank for rank, peer in enumerate(settings.roster) if same_host(peer.host, master)]
        if ranks and 0 not in ranks:
            problem = f"releases rank 0 first, but {variable} names rank {ranks[0]}"
            yield "leader-first", f"{problem}; put that pod first in --peers"


def _trainer_ports(environ: Mapping[str, str]) -> dict[str, int]:
    values = {name: environ.get(name, "").strip() for name in ("MASTER_PORT", "PET_MASTER_PORT")}
    return {
        name: int(value)
        for name, value in values.items()
        if value.isdecimal() and len(value) <= 5 and int(value)
    }
