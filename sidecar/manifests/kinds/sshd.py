"""How an MPI launcher can tell that a worker is up. The port is often only in the image."""

import re
from dataclasses import replace

from sidecar.manifests.choices import Choices
from sidecar.manifests.read.call import words_of
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.pod import PodTemplate, port_of

_SSHD_PORT = re.compile(r"sshd\b[^;&|\n]{0,200}?(?:\s-[A-Za-z]*p\s*|Port[= ])([0-9]{1,5})\b")
_CONFIGURED_PORT = re.compile(r"\bPort ([0-9]{1,5})\b[^\n]{0,200}sshd_config")
_CLIENT_PORT = re.compile(r"(?:rsh_args|ssh_args|\bssh\b)[^;&|\n]{0,80}?-p ?([0-9]{1,5})\b")


def launcher_group(group: Group, worker: PodTemplate, choices: Choices) -> Group:
    """`group` has the launcher as its only role, and the workers as its roster."""
    # A wrong guess at the port would keep a sound job waiting until its deadline.
    port = choices.get("ssh-port") or _stated_port(group.pods[0], worker)
    sign = f"answer on port {port}" if port else "have names"
    advice = "sshd's port is not in the manifest; to wait for sshd, set muster/ssh-port"
    return replace(
        group,
        options={"peer-check": f"tcp:{port}" if port else "dns"},
        title=f"the launcher, until its workers {sign}",
        is_launcher=True,
        advice=[] if port else [advice],
    )


def _stated_port(launcher: PodTemplate, worker: PodTemplate) -> int:
    container = worker.trainer
    script = " ".join(words_of(container))
    if found := _SSHD_PORT.search(script) or _CONFIGURED_PORT.search(script):
        return int(found[1])
    for port in container["ports"]:
        if "ssh" in port["name"].text():
            return port["containerPort"].number(0)
    for probe in ("readinessProbe", "startupProbe"):
        if number := port_of(container, container[probe]["tcpSocket"]["port"]):
            return number
    env = (f"{each['name'].text()} {each['value'].text()}" for each in launcher.trainer["env"])
    found = _CLIENT_PORT.search("\n".join([" ".join(words_of(launcher.trainer)), *env]))
    return int(found[1]) if found else 0
