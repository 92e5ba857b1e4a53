"""The settings of a sidecar. `from_options.py` makes and checks them."""

from dataclasses import dataclass, field
from typing import Literal

from sidecar.config.options import GROUP_OPTIONS
from sidecar.config.pod import Pod
from sidecar.config.requirements import Requirement
from sidecar.config.values import PeerCheck
from sidecar.roster import Endpoint, Roster

_DEFAULTS = {option.key: option.read(None) for option in GROUP_OPTIONS}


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
    state_dir: str | None = None
    needs_waiter: bool = False
    may_finish: bool = False  # this pod is shut down when its work is done, as a Job's is
    restarts: int | None = None
    fatal_exit_codes: frozenset[int] = frozenset()
    stop_grace: float = _DEFAULTS["stop_grace"]
    has_stop_grace: bool = False  # The user gave it.
    diagnose: bool = True
    has_diagnose: bool = False  # The user asked for it, so even a plain waiter supervises.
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
        """Whether the pod counts only with a waiter that is connected to the sidecar's socket."""
        return self.restarts is not None or bool(self.checks or self.agree)

    @property
    def command_option(self) -> str:
        """The first option that can do nothing without a waiter that runs the command."""
        given = {
            "--restarts": self.restarts is not None,
            "--check": self.checks,
            "--agree": self.agree,
            "--stall-after": self.stall_after,
            "--diagnose": self.has_diagnose,
        }
        return next((flag for flag, value in given.items() if value), "")

    @property
    def size(self) -> int:
        return len(self.roster)

    @property
    def outside(self) -> bool:
        """Whether this pod is not in the roster, and so waits for all of it."""
        return self.rank >= self.size
