"""The launch environment: what a trainer needs to find the others."""

import shlex
from functools import lru_cache

from sidecar.core.participant import Participant
from sidecar.messages.wire import Launch
from sidecar.probes import network
from sidecar.wait_client.environment import TORCHRUN_SETTINGS

# Linux refuses to exec with any one variable over 128 KiB.
_LONGEST_VALUE = 128 * 1024 - 64


def environment(pod: Participant) -> dict[str, str] | None:
    """None while the gate is shut."""
    launch = pod.state.launch
    if launch is None or not pod.released:
        return None
    # Another leader's address must not be paired with this one's port.
    is_verified = pod.leader and pod.state.leader in ("", pod.leader.incarnation)
    values = _environment(launch, pod.rank, pod.peers[0].address if is_verified else "")
    return values | {"MUSTER_ATTEMPT": str(pod.history.attempt)} if pod.supervised else values


@lru_cache(maxsize=1)
def _environment(launch: Launch, rank: int, leader: str) -> dict[str, str]:
    addresses = launch.addresses.split(",")
    addresses[0] = leader or addresses[0]
    peer = addresses[0 if rank else -1]
    is_listed = rank < len(addresses)  # an MPI launcher is not
    local = network.own_address(addresses[rank] if is_listed else "", peer)
    if is_listed:
        addresses[rank] = addresses[rank] or local
    values = {
        "MASTER_ADDR": addresses[0],
        "MASTER_PORT": str(launch.master_port),
        "NNODES": str(len(addresses)),
        "NODE_RANK": str(rank),
    }
    values |= {f"PET_{name}": values[name] for name in TORCHRUN_SETTINGS}
    if not addresses[0]:  # This pod joined after the leader had finished.
        del values["MASTER_ADDR"], values["PET_MASTER_ADDR"]
    if len(listed := ",".join(addresses)) <= _LONGEST_VALUE:
        values["MUSTER_PEER_ADDRESSES"] = listed
    return values | {"MUSTER_LOCAL_ADDRESS": local, "MUSTER_INTERFACE": network.interface_of(local)}


def shell_lines(values: dict[str, str]) -> str:
    """For `eval`, quoted or not, in any POSIX shell. What is already set stays."""
    # A Service named `master` makes the kubelet set MASTER_PORT=tcp://10.0.0.1:80.
    lines = ['case "${MASTER_PORT:-}" in tcp://?*|udp://?*) unset MASTER_PORT;; esac;']
    for name, value in values.items():
        fallback = shlex.quote(value)
        if name in TORCHRUN_SETTINGS:
            fallback = f"${{PET_{name}:-{fallback}}}"
        elif name.removeprefix("PET_") in TORCHRUN_SETTINGS:
            fallback = f"${name.removeprefix('PET_')}"
        lines.append(f"{name}=${{{name}:-{fallback}}}; export {name};")
    return "\n".join(lines) + "\n"


def shell_refusal(summary: str) -> str:
    """A script that evals the 503 body by mistake prints the summary, and fails."""
    return f"printf '%s\\n' {shlex.quote(f'muster: not released: {summary}')} >&2; false\n"
