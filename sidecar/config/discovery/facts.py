"""What a platform's function is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sidecar.config.pod import Pod
from sidecar.errors import ConfigError
from sidecar.roster import check_length, check_size, parse_number


class Stated(NamedTuple):
    """A number, and the flag or variable that gave it."""

    value: int
    source: str


@dataclass(frozen=True)
class Found:
    platform: str
    source: str  # where the hosts came from
    hosts: list[str]  # in rank order
    rank: Stated | None = None  # None: to be found from this pod's name


@dataclass(frozen=True)
class PlatformFacts:
    environ: Mapping[str, str]
    pod: Pod
    size: int | None = None  # `--size` and `--rank`, which beat what the platform says
    rank: int | None = None

    def text(self, variable: str) -> str:
        """Empty if unset: templates often leave a variable blank."""
        return self.environ.get(variable, "").strip()

    def host(self, variable: str) -> str:
        """As `text`, for a name from which those of all the other pods are made."""
        check_length(self.text(variable), variable)
        return self.text(variable)

    def number(self, *variables: str) -> Stated | None:
        """The number that these variables give. Those that are set must agree."""
        stated = [
            Stated(_pod_count(self.text(name), name), name) for name in variables if self.text(name)
        ]
        for other in stated[1:]:
            if other.value != stated[0].value:
                raise ConfigError(
                    f"{stated[0].source} is {stated[0].value}, but {other.source} is "
                    f"{other.value}; correct one, or set --peers and --rank"
                )
        return stated[0] if stated else None

    def stated_size(self, *variables: str) -> Stated | None:
        size = self.number(*variables) if self.size is None else Stated(self.size, "--size")
        if size:
            check_size(*size)
        return size

    def stated_rank(self, *variables: str) -> Stated | None:
        return self.number(*variables) if self.rank is None else Stated(self.rank, "--rank")


def _pod_count(text: str, variable: str) -> int:
    """torchrun's node count may be `min:max`."""
    if not variable.endswith("NNODES") or ":" not in text:
        return parse_number(text, variable)
    least, most = (parse_number(part, variable) for part in text.split(":", 1))
    if least != most:
        raise ConfigError(
            f"{variable}: {least}:{most} is elastic, and a gate waits for a fixed group; "
            "set --size to the number of pods that start"
        )
    return least
