"""The command's environment, and the facts about its container that preflight judges."""

import contextlib
import os
import re
import resource
import signal
from typing import Any, Dict, List, Mapping, NoReturn, Optional

from sidecar.wait_client.kernel import read_text
from sidecar.wait_client.output import as_text, say

# torchrun reads each of these as PET_<name>.
TORCHRUN_SETTINGS = ("MASTER_ADDR", "MASTER_PORT", "NNODES", "NODE_RANK")

_CAP_IPC_LOCK = 1 << 14
_PROXIES = (
    "grpc_proxy",
    "https_proxy",
    "http_proxy",
    "all_proxy",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "ALL_PROXY",
)
_NO_PROXY = ("no_grpc_proxy", "no_proxy", "NO_PROXY")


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
        forms = [name, plain, "PET_" + plain] if plain in TORCHRUN_SETTINGS else [name]
        result[name] = next((given[form] for form in forms if form in given), value)
    if "MUSTER_ATTEMPT" in launch:
        result["MUSTER_ATTEMPT"] = launch["MUSTER_ATTEMPT"]
    return result


def inherited(launch: Mapping[str, str]) -> Dict[str, str]:
    """The environment that we were given, with `launch`. Python may have changed LC_CTYPE."""
    environment = dict(os.environ)
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as original:
        environment.pop("LC_CTYPE", None)
        for value in re.findall(b"\0LC_CTYPE=([^\0]*)", b"\0" + original.read())[:1]:
            environment["LC_CTYPE"] = os.fsdecode(value)
    return merged(environment, launch)


def become(command: List[str], environment: Mapping[str, str]) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and CMD would too
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0] or " ", command, environment)
    except OSError as error:
        why = (error.strerror or "").lower()
        say(f"cannot run {command[0]!r}: {why} (check the command and PATH)")
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def container_facts() -> Dict[str, Any]:
    wanted = re.compile(
        r"(PET_)?(MASTER_ADDR|MASTER_PORT|NNODES)|\w{1,30}_SOCKET_IFNAME|NCCL_(SOCKET_FAMILY|COMM_ID)"
    )
    variables = dict(_nccl_defaults(), **os.environ)
    return {
        "shm_bytes": _shared_memory(),
        "memlock": _lockable_memory() if os.path.isdir("/dev/infiniband") else None,
        "hostname": as_text(os.uname().nodename),
        "variables": {k: as_text(v[:300]) for k, v in variables.items() if wanted.fullmatch(k)},
        # Only the names, because a proxy's address may hold a password.
        "proxies": [name for name in _PROXIES if os.environ.get(name)],
        "no_proxy": {k: as_text(os.environ[k][: 1 << 14]) for k in _NO_PROXY if k in os.environ},
    }


def _nccl_defaults() -> Dict[str, str]:
    """The settings in NCCL's own files, where images often name the interface."""
    own = os.environ.get("NCCL_CONF_FILE") or os.path.expanduser("~/.nccl.conf")
    texts = [read_text(path, 1 << 16) for path in ("/etc/nccl.conf", own) if os.path.isfile(path)]
    return dict(re.findall(r"(?m)^(NCCL_\w+)=([^\r\n]*)", "\n".join(texts)))


def _shared_memory() -> Optional[int]:
    try:
        status = os.statvfs("/dev/shm")
    except OSError:
        return None
    return status.f_blocks * status.f_frsize


def _lockable_memory() -> Optional[int]:
    """None if there is no limit, or the process may pass it."""
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    capabilities = re.search(r"CapEff:\s*(\w+)", read_text("/proc/self/status"))
    is_exempt = not capabilities or int(capabilities.group(1), 16) & _CAP_IPC_LOCK
    return None if is_exempt or limit == resource.RLIM_INFINITY else limit
