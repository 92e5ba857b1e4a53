"""The one table of options. The command line, the settings, `lint` and the annotations read it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sidecar.config import values
from sidecar.config.requirements import parse_requirements
from sidecar.errors import ConfigError
from sidecar.roster import DEFAULT_PORT, parse_number, parse_port
from sidecar.text import plain


class OptionError(ConfigError):
    """An error that knows which option caused it, so that `lint` can point at that line."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class Option(NamedTuple):
    name: str
    metavar: str  # empty for a switch
    meaning: str
    # Takes the text (a tuple of texts, if the option repeats) and the name to use in an error.
    # Without a parser the value is the text itself.
    parse: Callable[[Any, str], Any] | None = None
    choices: tuple[str, ...] = ()
    default: str | None = None  # as a user would type it
    otherwise: str = ""  # what happens without the option, where `default` does not say it well
    repeats: bool = False
    separator: str = " "  # between the repeats, in a variable or an annotation

    @property
    def flag(self) -> str:
        return f"--{self.name}"

    @property
    def flags(self) -> str:
        """As click declares it. A switch that is on by default can be turned off."""
        return f"{self.flag}/--no-{self.name}" if self.default == "true" else self.flag

    @property
    def key(self) -> str:
        return self.name.replace("-", "_")

    @property
    def variable(self) -> str:
        return f"MUSTER_{self.key.upper()}"

    @property
    def annotation(self) -> str:
        return f"muster/{self.name}"

    @property
    def help(self) -> str:
        repeats = " Repeats." if self.repeats else ""
        default = self.otherwise or self.default
        return self.meaning + repeats + (f" Default: {default}." if default else "")

    def read(self, given: str | Sequence[str] | bool | None, where: str = "") -> Any:
        """The value of a flag as click passes it, or of a variable's or an annotation's text.

        None stands for an option that was not given. An error starts with `where`, or the flag.
        """
        try:
            return self._read(self.default if given is None else given, where or self.flag)
        except ConfigError as error:
            raise OptionError(self.name, str(error)) from None

    def _read(self, given: str | Sequence[str] | bool | None, where: str) -> Any:
        choices = self.choices if self.metavar else ("true", "false")
        if choices and isinstance(given, str) and given not in choices:
            raise ConfigError(f"{where}: {plain(given, 40)!r} is not one of {', '.join(choices)}")
        if not self.metavar:
            return given in (True, "true")
        if self.repeats and isinstance(given, str):
            given = given.splitlines() if self.separator == "\n" else given.split()
        if self.repeats:
            given = given or ()
        return self.parse(given, where) if self.parse and given is not None else given


# These steer `inject` itself, or become flags of the waiter.
OF_INJECT = (
    Option(
        "gate",
        "GATE",
        "How the trainer is held; 'none' only observes.",
        choices=("probe", "init", "exec", "none"),
        otherwise="init, or exec for --check and --agree, and where a pod has a DNS name only "
        "while it is Ready",
    ),
    Option(
        "timeout",
        "SECONDS",
        "When the init and exec gates give up; 0 never does.",
        values.parse_deadline,
        otherwise="600; 2400 under --restarts, or for a check in a Kueue queue",
    ),
    Option(
        "on-timeout",
        "ACTION",
        "At the deadline, fail the pod or start the trainer anyway.",
        choices=("fail", "start"),
        otherwise="start where failing would spend the workload's retries, else fail; always "
        "fail with --restarts, --require, --check, --agree or a strict --preflight",
    ),
    Option(
        "pre-pull",
        "BOOL",
        "Wait in the trainer's image, which is thus pulled before the pod counts.",
        choices=("true", "false"),
        otherwise="true",
    ),
    Option(
        "cpu",
        "AMOUNT",
        "The sidecar's CPU request and limit.",
        otherwise="follows the pod",
    ),
    Option(
        "memory",
        "AMOUNT",
        "The sidecar's memory request and limit.",
        otherwise="follows the pod",
    ),
    Option(
        "ssh-port",
        "N",
        "The port on which an MPI job's workers run sshd.",
        parse_port,
        otherwise="read from the manifest",
    ),
)

# These belong to `serve` and `run`. `inject` works them out from the workload.
OF_SIDECAR = (
    Option(
        "peers",
        "LIST",
        "host[:port] in rank order, with ranges (job-{0..7}.svc); or one pattern "
        "(job-{rank}.svc) with --size; or 'none' for this pod alone.",
        otherwise="discovered",
    ),
    Option("peers-file", "FILE", "A hostfile, with one host on each line."),
    Option("size", "N", "How many pods the group has.", parse_number),
    Option(
        "rank",
        "R",
        "Which pod this is; rank 0 is the leader.",
        parse_number,
        otherwise="found from this pod's name",
    ),
    Option(
        "beyond-roster",
        "ACTION",
        "What a pod does if the roster has no place for it, as after scaling up: exit 2, or pass "
        "as a group of its own.",
        choices=("fail", "pass"),
        default="fail",
    ),
    Option(
        "run-id",
        "ID",
        "Names this run of the job. A peer with another id does not count.",
        values.parse_run_id,
        default="",
    ),
    Option(
        "peer-check",
        "sidecar|dns|tcp:PORT",
        "What makes a peer present: its sidecar answers, its name resolves, or a port is open.",
        values.parse_peer_check,
        default="sidecar",
    ),
    Option(
        "state-dir",
        "DIR",
        "The pod's shared volume. With it, an open gate survives a restart of the sidecar.",
        values.parse_path,
    ),
    Option("needs-waiter", "", "Count this pod only while `muster wait` runs. Needs --state-dir."),
)

# These belong to all three. `inject` passes them on as variables of the sidecar.
SHARED = (
    Option(
        "listen",
        "HOST:PORT",
        "Where the sidecar listens.",
        values.parse_listen,
        default=f":{DEFAULT_PORT}",
        otherwise=f"every address, port {DEFAULT_PORT}",
    ),
    Option(
        "require",
        "URL",
        "Something else that this pod needs: dns://, tcp://, http(s)://, file://, dask:// or "
        "dask+file://.",
        parse_requirements,
        repeats=True,
    ),
    Option(
        "master-port",
        "N|auto",
        "The trainer's rendezvous port. With 'auto', the leader picks a free one.",
        values.parse_master_port,
        default="29500",
    ),
    Option(
        "leader-first",
        "",
        "Release the leader first, and the rest once its master port listens. Needs --master-port.",
    ),
    Option(
        "restarts",
        "N",
        "When a rank fails, stop every rank and start them all again, at most N times. 0 only "
        "stops them.",
        values.parse_restarts,
        otherwise="no rank is stopped",
    ),
    Option(
        "fatal-exit-codes",
        "LIST",
        "Exit codes that end the job without a restart, such as 2,64-78. Needs --restarts.",
        values.parse_exit_codes,
        default="",
    ),
    Option(
        "stop-grace",
        "SECONDS",
        "When --restarts stops an attempt, the time to finish a write, and then the time from "
        "SIGTERM to SIGKILL.",
        values.parse_seconds,
        default="10",
        otherwise="10; `inject` takes the pod's terminationGracePeriodSeconds, where that is set",
    ),
    Option(
        "diagnose",
        "",
        "Watch the trainer, and name the cause of a crash or a hang. It stops nobody and changes "
        "no exit code. --no-diagnose leaves the trainer's command alone.",
        default="true",
        otherwise="on",
    ),
    Option(
        "stall-after",
        "SECONDS",
        "The group has stalled when no running rank has made progress for this long. Implies "
        "--diagnose.",
        values.parse_positive_seconds,
        otherwise="progress is not watched",
    ),
    Option(
        "progress-file",
        "FILE",
        "Progress is a change to this file in the trainer's container. Needs --stall-after.",
        values.parse_path,
        otherwise="progress is output",
    ),
    Option(
        "on-stall",
        "ACTION",
        "Only report a stall, or count it as a failure. 'restart' needs --restarts and "
        "--stall-after.",
        choices=("report", "restart"),
        default="report",
    ),
    Option(
        "preflight",
        "MODE",
        "What the built-in checks do: warn, hold the group (strict), or nothing (off).",
        choices=("warn", "strict", "off"),
        default="warn",
    ),
    Option(
        "check",
        "CMD",
        "A shell command that must succeed in the trainer's container before the pod counts.",
        values.parse_commands,
        repeats=True,
        separator="\n",
    ),
    Option(
        "agree",
        "CMD",
        "A shell command whose output must be the same on every rank.",
        values.parse_commands,
        repeats=True,
        separator="\n",
    ),
    Option(
        "check-timeout",
        "SECONDS",
        "How long one --check or --agree may run.",
        values.parse_positive_seconds,
        default="60",
    ),
    Option(
        "expect-port",
        "N",
        "A port on which every rank should listen after the release.",
        values.parse_ports,
        repeats=True,
    ),
    Option(
        "log-format",
        "FORMAT",
        "How the lines of the log are written.",
        choices=("text", "json"),
        default="text",
    ),
)

GROUP_OPTIONS, INJECT_OPTIONS = (*OF_SIDECAR, *SHARED), (*OF_INJECT, *SHARED)
OPTIONS = {option.name: option for option in (*OF_INJECT, *GROUP_OPTIONS)}
