"""What the settings say about this pod, as far as the protocol cares."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sidecar.messages.wire import Identity


@dataclass(frozen=True)
class PodOptions:
    identity: Identity
    watched: Sequence[int]
    master_port: int | None  # None: the leader is given a free one when the group is whole
    node: str = ""
    epoch: float = 0.0  # the wall clock at our time 0
    bare_peers: bool = False  # peers have no sidecar, so this pod decides for itself
    leader_first: bool = False
    # The pod counts only while a waiter holds the state directory's lock.
    needs_waiter: bool = False
    needs_connection: bool = False  # the waiter must be connected, to supervise or run checks
    may_finish: bool = False  # a goodbye with no exit code may mean that its work is done
    requirements: Sequence[str] = ()
    restarts: int | None = None
    fatal_exit_codes: Collection[int] = ()
    diagnose: bool = False
    stall_after: float | None = None
    progress_file: str | None = None
    restarts_on_stall: bool = False
    has_kubelet: bool = False
    stop_grace: float = 10.0
    always_supervises: bool = False
    kills_when_cancelled: bool = False
    checks: Sequence[str] = ()  # Each is `--check CMD` or `--agree CMD`.
    check_timeout: float = 60.0
    preflight: bool = True
    spare_port: int = 0  # open until the release
    strict: bool = False
    expected_ports: Sequence[int] = ()
