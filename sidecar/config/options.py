"""The one table of options. The command line, `lint` and the annotations all read it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Option:
    name: str
    metavar: str  # empty for a switch
    help: str
    # Whether `serve` and `run` take it, as a flag and as a variable.
    of_group: bool = True
    # Where `inject` puts it: in the sidecar's variables, in the waiter's flags, or nowhere, as
    # it steers `inject` itself. Any of these makes it a flag of `inject` and an annotation.
    injected: Literal["", "sidecar", "waiter", "inject"] = ""
    needs_exec_gate: bool = False
    repeats: bool = False
    separator: str = " "  # between the repeats, in a variable or an annotation
    choices: tuple[str, ...] = ()
    default: str | None = None

    @property
    def flag(self) -> str:
        return f"--{self.name}"

    @property
    def key(self) -> str:
        return self.name.replace("-", "_")

    @property
    def variable(self) -> str:
        return f"MUSTER_{self.key.upper()}"

    @property
    def annotation(self) -> str:
        return f"muster/{self.name}"


_TABLE = (
    Option(
        "gate",
        "GATE",
        "How the trainer is held; 'none' only observes. Default: init, or exec where a pod has "
        "a DNS name only while it is Ready.",
        of_group=False,
        injected="inject",
        choices=("probe", "init", "exec", "none"),
    ),
    Option(
        "timeout",
        "SECONDS",
        "When the init and exec gates give up; 0 never does. Default: 600 where that frees the "
        "pod's GPUs, else 0.",
        of_group=False,
        injected="waiter",
    ),
    Option(
        "on-timeout",
        "ACTION",
        "At the deadline, fail the pod or start the trainer anyway. Default: fail, or start for "
        "an elastic job.",
        of_group=False,
        injected="waiter",
        choices=("fail", "start"),
    ),
    Option(
        "pre-pull",
        "BOOL",
        "Pull the trainer's image before the pod counts, by running `sh` in it. Default: where "
        "the manifest shows that the image has a shell.",
        of_group=False,
        injected="inject",
        choices=("true", "false"),
    ),
    Option(
        "cpu",
        "AMOUNT",
        "The sidecar's CPU request and limit. Default: follows the pod.",
        of_group=False,
        injected="inject",
    ),
    Option(
        "memory",
        "AMOUNT",
        "The sidecar's memory request and limit. Default: follows the pod.",
        of_group=False,
        injected="inject",
    ),
    Option(
        "ssh-port",
        "N",
        "Where an MPI job's workers run sshd. Default: read from the manifest.",
        of_group=False,
        injected="inject",
    ),
    Option(
        "peers",
        "LIST",
        "host[:port] in rank order, with ranges (job-{0..7}.svc); or one pattern "
        "(job-{rank}.svc) with --size; or 'none' for this pod alone. Default: discovered.",
    ),
    Option("peers-file", "FILE", "A hostfile, one host a line."),
    Option("size", "N", "How many pods the group has."),
    Option("rank", "R", "Which pod this is; 0 leads. Default: found from this pod's name."),
    Option(
        "beyond-roster",
        "ACTION",
        "What a pod does that the roster has no place for, as after scaling up: exit 2, or pass "
        "as a group of its own. Default: fail.",
        choices=("fail", "pass"),
    ),
    Option("listen", "HOST:PORT", "Default: every address, port 7411.", injected="sidecar"),
    Option("run-id", "ID", "Names this attempt; peers with another do not count."),
    Option(
        "peer-check",
        "sidecar|dns|tcp:PORT",
        "What makes a peer present. Default: its sidecar answers.",
    ),
    Option(
        "require",
        "URL",
        "Something else this pod needs: dns://, tcp://, http(s)://, file://, dask:// or "
        "dask+file://. Repeats.",
        injected="sidecar",
        repeats=True,
    ),
    Option(
        "master-port",
        "N|auto",
        "The trainer's rendezvous port. Default: 29500.",
        injected="sidecar",
    ),
    Option(
        "leader-first",
        "",
        "Release the leader first, and the rest once its master port listens. Needs --master-port.",
        injected="sidecar",
    ),
    Option(
        "restarts",
        "N",
        "When a rank fails, stop every rank and start them all again, at most N times. 0 only "
        "stops them. Default: no rank is stopped.",
        injected="sidecar",
        needs_exec_gate=True,
    ),
    Option(
        "fatal-exit-codes",
        "LIST",
        "With --restarts: exit codes that end the job without a restart, such as 2,64-78.",
        injected="sidecar",
    ),
    Option(
        "stop-grace",
        "SECONDS",
        "With --restarts: from SIGTERM to SIGKILL. Default: 10.",
        injected="sidecar",
    ),
    Option(
        "preflight",
        "MODE",
        "What the built-in checks do: warn, hold the group (strict), or nothing. Default: warn.",
        injected="sidecar",
        choices=("warn", "strict", "off"),
    ),
    Option(
        "check",
        "CMD",
        "A shell command that must succeed in the trainer's container before the pod counts. "
        "Repeats.",
        injected="sidecar",
        needs_exec_gate=True,
        repeats=True,
        separator="\n",
    ),
    Option(
        "agree",
        "CMD",
        "A shell command whose output must be the same on every rank. Repeats.",
        injected="sidecar",
        needs_exec_gate=True,
        repeats=True,
        separator="\n",
    ),
    Option(
        "check-timeout",
        "SECONDS",
        "How long one --check or --agree may run. Default: 60.",
        injected="sidecar",
    ),
    Option(
        "expect-port",
        "N",
        "A port on which every rank should listen after the release. Repeats.",
        injected="sidecar",
        repeats=True,
    ),
    Option(
        "state-dir",
        "DIR",
        "The pod's shared volume, for the latch, the waiter's lock and the wait client.",
    ),
    Option("needs-waiter", "", "Count this pod only while `muster wait` runs."),
    Option(
        "log-format",
        "FORMAT",
        "Default: text.",
        injected="sidecar",
        choices=("text", "json"),
        default="text",
    ),
)

OPTIONS = {option.name: option for option in _TABLE}
GROUP_OPTIONS = tuple(option for option in _TABLE if option.of_group)
INJECT_OPTIONS = tuple(option for option in _TABLE if option.injected)
