"""A pod template as it stands: its trainer, and whatever of Muster is already in it."""

import math
import shlex
from dataclasses import dataclass
from typing import Literal

from sidecar.manifests.field import Field

Gate = Literal["probe", "init", "exec", "none"]

SIDECAR = "muster"
WAITER = "muster-wait"
PULLER = "muster-pull"
COPIER = "muster-copy"
DEFAULT_TIMEOUT = 600


@dataclass(frozen=True)
class Call:
    """A container that runs Muster, and the words after the subcommand, up to any `--`."""

    container: Field
    subcommand: str
    words: list[str]

    def values(self, flag: str) -> list[str]:
        """What each use of `flag` is followed by."""
        found = []
        for word, following in zip(self.words, [*self.words[1:], ""], strict=False):
            name, equals, value = word.partition("=")
            if name == flag:
                found.append(value if equals else following)
        return found


@dataclass(frozen=True)
class Pod:
    template: Field
    trainer_name: str = ""

    @property
    def spec(self) -> Field:
        return self.template["spec"]

    @property
    def containers(self) -> list[Field]:
        return [*self.spec["initContainers"], *self.spec["containers"].required()]

    @property
    def trainer(self) -> Field:
        """The container that the pod or its kind names, else the first with an accelerator."""
        containers = self.spec["containers"].required()
        chosen = self.template["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"]
        for name in (chosen.text(), self.trainer_name):
            if name and (container := containers.named(name)):
                return container
        accelerated = (
            container
            for container in containers
            if any("/" in resource for resource in container["resources"]["limits"].mapping())
        )
        return next(accelerated, containers[0])

    @property
    def server(self) -> Call | None:
        return self._call("serve", "run")

    @property
    def waiter(self) -> Call | None:
        return self._call("wait", "run")

    @property
    def gate(self) -> Gate | None:
        """None if Muster is not in the pod."""
        if self.server is None:
            return None
        if self.waiter:
            return "init" if is_init(self.waiter.container) else "exec"
        return "probe" if asks_ready(self.server.container["startupProbe"]) else "none"

    @property
    def timeout(self) -> float:
        given = self.waiter.values("--timeout") if self.waiter else []
        try:
            seconds = float(given[-1])
        except (IndexError, ValueError):
            return DEFAULT_TIMEOUT
        return seconds if 0 <= seconds < math.inf else DEFAULT_TIMEOUT

    def _call(self, *subcommands: str) -> Call | None:
        calls = filter(None, map(call_in, self.containers))
        return next((call for call in calls if call.subcommand in subcommands), None)


def call_in(container: Field) -> Call | None:
    words = _words(container)
    if words[:1] == ["cp"]:
        return None
    is_ours = "muster" in container["image"].text() or container["name"].text() in (SIDECAR, WAITER)
    if is_ours and not container["command"]:
        words = ["muster", *(words or (["serve"] if container["image"] else []))]
    for index, word in enumerate(words):
        program, rest = word.rpartition("/")[2], words[index + 1 :]
        if program == "muster-wait.py":
            program, rest = "muster", ["wait", *rest]
        if program == "muster" and rest[:1] in (["serve"], ["wait"], ["run"]):
            return Call(container, rest[0], rest[1 : [*rest, "--"].index("--")])
    return None


def is_init(container: Field) -> bool:
    return container.path[-2] == "initContainers"


def asks_ready(probe: Field) -> bool:
    return probe["httpGet"]["path"].text().partition("?")[0] == "/ready"


def _words(container: Field) -> list[str]:
    words = container["command"].texts() + container["args"].texts()
    if len(words) > 2 and words[0].endswith("sh") and words[1].endswith("c"):
        try:
            return shlex.split(words[2].replace("\\\n", ""), comments=True)
        except ValueError:
            return []
    return words
