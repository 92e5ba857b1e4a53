"""The sidecar's options, judged by the code that will judge them in the pod."""

from collections.abc import Iterator
from typing import Any

from sidecar.config.from_options import Options, make_settings
from sidecar.config.option import OptionError
from sidecar.config.options import GROUP_OPTIONS
from sidecar.config.pod import Pod as Host
from sidecar.errors import ConfigError
from sidecar.manifests.finding import Finding, Reason
from sidecar.manifests.read.call import Call, words_of
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.pod import PodTemplate, covering_mount

# The roster has a check of its own, and only a running pod can find its rank.
_STAND_IN = {"peers": "leader.invalid,member.invalid", "rank": "0"}
_NOT_JUDGED = ("peers", "peers-file", "size", "rank", "log-format")
# For an option that is set to something that only the cluster knows.
_PLAUSIBLE = {"master-port": "29500", "state-dir": "/run/muster"}


def check(group: Group, pod: PodTemplate, server: Call) -> Iterator[Finding]:
    given = server.options(group.examples)
    values: dict[str, Any] = dict(_STAND_IN)
    for option in GROUP_OPTIONS:
        if option.name not in given:
            continue
        where, value = given[option.name]
        value = value or _PLAUSIBLE.get(option.name)
        if value and option.choices and value not in option.choices:
            yield Finding(where, f"{option.flag}: is not one of {', '.join(option.choices)}")
        elif value and option.name not in _NOT_JUDGED:
            parts = value.splitlines() if option.separator == "\n" else value.split()
            repeats = tuple(parts) if option.repeats else value
            values[option.key] = repeats if option.metavar else server.is_switched_on(option.name)
    try:
        settings = make_settings(Options(**values), Host(), server.environ | _trainer_ports(pod))
    except ConfigError as error:
        named = given.get(error.name) if isinstance(error, OptionError) else None
        yield Finding(named.where if named else server.container, str(error))
        return

    words = words_of(pod.trainer)
    if "--no-launch-env" in words:
        words = words[words.index("--no-launch-env") :]
    is_told = any("/env" in word or "muster" in word for word in words)
    if settings.master_port is None and pod.gate in ("init", "probe") and not is_told:
        problem = f"under the {pod.gate} gate the trainer is never told which port 'auto' chose"
        yield Finding(given["master-port"].where, problem, "give a port, or use --gate exec")
    for wanted in settings.requirements:
        is_file = wanted.kind.endswith("file") and server.subcommand == "serve"
        if is_file and not covering_mount(server.container, wanted.path):
            problem = (
                f"{wanted.label!r} is in no volume that the sidecar mounts, so it never appears"
            )
            yield Finding(given["require"].where, problem, "mount it there", Reason.INVALID)


def _trainer_ports(pod: PodTemplate) -> dict[str, str]:
    entries = ((each["name"].text(), each["value"].value) for each in pod.trainer["env"])
    return {name: str(value) for name, value in entries if name.endswith("MASTER_PORT")}
