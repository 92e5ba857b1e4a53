"""What Linux shows, without privileges, of processes, their connections and their memory."""

import os
import re
import socket
import struct
from collections import Counter
from typing import Dict, Iterable, NamedTuple, Optional

# The remote address, the retransmits and the inode of an established or connecting socket.
_RETRANSMITTING = re.compile(r" (\w+):\w{4} 0[12] \S+ 01:\w+ (?!0{8})(\w+) +\d+ +\d+ (\d+) ")
_FEWEST_RETRANSMITS, _FIRST_TIMEOUT = 3, 0.2
_EXITING = 4  # A flag of a process.


class ProcessStat(NamedTuple):
    state: str  # Of its main thread.
    parent: int
    group: int
    cpu: float  # The seconds of all its threads, and of the children that it has waited for.
    is_ending: bool
    status: int  # As `wait` will give it, once it is ending.


def read_text(path: str, most: int = -1) -> str:
    """Empty if it cannot be read, as when the process has gone."""
    try:
        with open(path, "rb") as file:
            return file.read(most).decode(errors="replace")
    except OSError:
        return ""


def read_link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def process_stat(pid: int) -> Optional[ProcessStat]:
    fields = read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()
    if len(fields) < 50:
        return None
    cpu = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    is_ending = fields[0] in "ZX" or bool(int(fields[6]) & _EXITING)
    return ProcessStat(fields[0], int(fields[1]), int(fields[2]), cpu, is_ending, int(fields[49]))


def io_counts(pid: int, main_thread: bool = False) -> "Counter[str]":
    """`rchar` and `wchar` count all reads and writes. `write_bytes` counts pages of files."""
    path = f"/proc/{pid}/task/{pid}/io" if main_thread else f"/proc/{pid}/io"
    return Counter({name: int(n) for name, n in re.findall(r"(\w+): (\d+)", read_text(path))})


def open_files(pid: int) -> Dict[str, str]:
    """By descriptor."""
    try:
        return {n: read_link(f"/proc/{pid}/fd/{n}") for n in os.listdir(f"/proc/{pid}/fd")}
    except OSError:
        return {}


def oom_kills() -> int:
    """How many processes of our cgroup the kernel has killed for memory. 0 if it does not say."""
    places = []
    for line in read_text("/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        # A container sees its own cgroup at the root, whatever path is given here.
        if "memory" in controllers.split(","):
            places += [f"memory{path}/memory.oom_control", "memory/memory.oom_control"]
        elif not controllers:
            places += [f"{path}/memory.events", "memory.events"]
    for place in places:
        found = re.search(r"^oom_kill (\d+)", read_text("/sys/fs/cgroup/" + place), re.MULTILINE)
        if found:
            return int(found.group(1))
    return 0


def retransmits() -> str:
    """A count for the whole pod. It is cheap to read, and the table of connections is not."""
    rows = re.findall(r"^Tcp: (.*)", read_text("/proc/net/snmp"), re.MULTILINE)
    return dict(zip(*map(str.split, rows))).get("RetransSegs", "") if len(rows) == 2 else ""


def dead_connections(pids: Iterable[int]) -> Dict[str, float]:
    """The addresses to which these processes send again and again with no acknowledgement.

    Each comes with the least time for which that has gone on. The kernel of a peer that is stopped
    or busy still acknowledges, so this shows a fault of the network or of the peer's node.
    """
    table = read_text("/proc/net/tcp") + read_text("/proc/net/tcp6")
    rows = [row for row in _RETRANSMITTING.findall(table) if int(row[1], 16) >= _FEWEST_RETRANSMITS]
    ours = {path for pid in pids for path in open_files(pid).values()} if rows else set()
    found: Dict[str, float] = {}
    for digits, count, inode in rows:
        if f"socket:[{inode}]" in ours:
            lasted = _FIRST_TIMEOUT * (2 ** min(int(count, 16), 9) - 1)  # the waits double
            found[address_in(digits)] = max(found.get(address_in(digits), 0.0), lasted)
    return found


def address_in(digits: str) -> str:
    """The kernel writes an address as 32-bit numbers in this machine's byte order."""
    words = [int(digits[start : start + 8], 16) for start in range(0, len(digits), 8)]
    packed = struct.pack(f"={len(words)}I", *words)
    if packed.startswith(bytes(10) + b"\xff\xff"):
        packed = packed[12:]
    return socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed)
