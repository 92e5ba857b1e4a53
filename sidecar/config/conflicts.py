"""Settings that are each valid, but together would hold the job for ever."""

from collections.abc import Mapping

from sidecar.config.option import OptionError
from sidecar.config.settings import Settings
from sidecar.errors import ConfigError
from sidecar.roster import same_host

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def check_conflicts(settings: Settings, environ: Mapping[str, str]) -> None:
    if settings.needs_waiter and not settings.state_dir:
        raise _conflict("needs-waiter", "the waiter needs a directory to lock; set --state-dir")
    if settings.master_port == settings.listen.port:
        raise _conflict(
            "master-port",
            f"{settings.master_port} is also the sidecar's own port, so the trainer "
            "could not listen on it; change it, or --listen",
        )
    if settings.fatal_exit_codes and settings.restarts is None:
        raise _conflict("fatal-exit-codes", "nothing is restarted without --restarts; set that too")
    _check_stalls(settings)
    if not settings.solo:
        _check_spellings(settings)
        _check_peer_check(settings)
        _check_requirements(settings, environ)
        if settings.leader_first:
            _check_leader_first(settings, environ)


def _check_stalls(settings: Settings) -> None:
    if settings.progress_file and settings.stall_after is None:
        raise _conflict("progress-file", "nothing watches it without --stall-after; set that too")
    if settings.on_stall == "restart" and settings.stall_after is None:
        raise _conflict("on-stall", "no stall is noticed without --stall-after; set that too")
    if settings.on_stall == "restart" and settings.restarts is None:
        raise _conflict("on-stall", "nothing is restarted without --restarts; set that too")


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


def _check_peer_check(settings: Settings) -> None:
    if settings.peer_check == "sidecar":
        return
    if settings.restarts is not None or settings.agree:
        raise ConfigError(
            "--restarts and --agree: only sidecars can stop or compare ranks; drop --peer-check"
        )
    if settings.stall_after is not None:
        raise _conflict(
            "stall-after", "only sidecars can tell whether every rank is quiet; drop --peer-check"
        )
    if settings.leader_first:
        raise _conflict(
            "leader-first",
            "only the leader's sidecar can tell that its port listens; drop "
            "--peer-check, or have the workers --require tcp://LEADER:PORT instead",
        )
    if settings.master_port is None:
        raise _conflict(
            "master-port",
            "'auto' needs the leader's sidecar to pass its choice on; "
            "drop --peer-check, or give a port",
        )


def _check_requirements(settings: Settings, environ: Mapping[str, str]) -> None:
    master_ports = {settings.master_port, *_trainer_ports(environ).values()}
    # Without sidecars each pod decides alone, so only this one is sure to be held.
    own = settings.roster[settings.rank : settings.rank + 1]
    held = settings.roster if settings.peer_check == "sidecar" else own
    for wanted in settings.requirements:
        members = [peer for peer in held if same_host(peer.host, wanted.host)]
        if wanted.port in master_ports and (members or wanted.host in _LOOPBACK):
            raise _conflict(
                "require",
                f"{wanted.label!r} is this group's own master port, which opens only "
                "after the release; remove it, and use --leader-first to start rank 0 first",
            )
        is_gate = wanted.path.partition("?")[0] in ("/ready", "/env")
        if is_gate and any(peer.port == wanted.port for peer in members):
            raise _conflict(
                "require",
                f"{wanted.label!r} is this group's own gate, which would wait for "
                "itself; remove it",
            )


def _check_leader_first(settings: Settings, environ: Mapping[str, str]) -> None:
    """The launch environment overwrites nothing, so the trainer would listen where these say."""
    for variable, port in _trainer_ports(environ).items():
        if port != settings.master_port:
            raise _conflict(
                "leader-first",
                f"waits for --master-port {settings.master_port or 'auto'}, but "
                f"{variable} tells the trainer to use {port}; make them the same",
            )
    for variable in ("MASTER_ADDR", "PET_MASTER_ADDR"):
        master = environ.get(variable, "").lower()
        ranks = [rank for rank, peer in enumerate(settings.roster) if same_host(peer.host, master)]
        if ranks and 0 not in ranks:
            raise _conflict(
                "leader-first",
                f"releases rank 0 first, but {variable} names rank {ranks[0]}; "
                "put that pod first in --peers",
            )


def _trainer_ports(environ: Mapping[str, str]) -> dict[str, int]:
    values = {name: environ.get(name, "").strip() for name in ("MASTER_PORT", "PET_MASTER_PORT")}
    return {
        name: int(value)
        for name, value in values.items()
        if value.isdecimal() and len(value) <= 5 and int(value)
    }


def _conflict(name: str, problem: str) -> OptionError:
    return OptionError(name, f"--{name}: {problem}")
