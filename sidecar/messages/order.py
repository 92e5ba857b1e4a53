"""What a sidecar tells its waiter. It is part of the wait client, so it must run on Python 3.6."""

import re
from typing import Any, Dict, NamedTuple, Optional, Sequence

# Each line between a waiter and its sidecar carries this. Raise it when a field changes.
LINK_VERSION = 2


class Policy(NamedTuple):
    """How the command is supervised. It is the same in every order, and `PodOptions` gives it."""

    restarts: bool = False
    always_supervises: bool = False  # No waiter may become its command.
    stop_grace: float = 10.0
    kills_when_cancelled: bool = False  # No kubelet will, so the grace also follows a SIGTERM.
    diagnose: bool = False
    stall_after: Optional[float] = None
    progress_file: Optional[str] = None
    checks: Sequence[str] = ()  # Each is `--check CMD` or `--agree CMD`.
    check_timeout: float = 60.0


class News(NamedTuple):
    """How the group is. It never moves the command to another stage."""

    summary: str = ""
    timeless_summary: str = ""  # The same without its running times.
    present: int = 0
    failure: str = ""  # Who failed last, and what came of it.
    ranks_disagree: bool = False


class Order(NamedTuple):
    """What the sidecar wants. It is a whole state, so it may be repeated at any time."""

    action: str = "wait"
    round: int = 0
    policy: Policy = Policy()
    exit_code: int = 0
    delay: float = 0.0  # How long to wait before exiting, or how long a restart may take.
    gate_gave_way: bool = False  # An earlier waiter of this pod started without a release.
    question: int = 0  # The number of the leader's request for a look.
    compare: bool = False  # That look names the pending collectives even under NCCL.
    awaits_cause: bool = False  # The command has failed, and the group has yet to say why.
    environment: Optional[Dict[str, str]] = None  # The launch environment, with a start.
    news: News = News()


def order_to_json(order: Order) -> Dict[str, Any]:
    return dict(order._asdict(), policy=order.policy._asdict(), news=order.news._asdict())


def order_from_json(fields: Dict[str, Any]) -> Order:
    parts = {"policy": Policy(**fields["policy"]), "news": News(**fields["news"])}
    return Order(**{**fields, **parts})


def check_label(checks: Sequence[str], check: str) -> str:
    """What others may know of a check: its number and its program. The rest may be a secret."""
    flag, _, line = check.partition(" ")
    number = [each for each in checks if each.startswith(flag)].index(check) + 1
    found = re.match(r"(?:\w+=[\w./:-]* +)*(?:[\w./+-]*/)?([\w.+-]{1,40})(?![^ ;|])", line)
    return f"{flag} {number} ({found.group(1) if found else 'sh'})"


def shell_code(status: int) -> int:
    """`status` is an exit code, or minus a signal."""
    return status if status >= 0 else 128 - status
