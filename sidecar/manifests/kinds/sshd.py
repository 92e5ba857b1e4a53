"""How an MPI launcher can tell that a worker is up. The port is often only in the image."""

import re
from typing import NamedTuple

from sidecar.manifests.choices import Choices
from sidecar.manifests.read.call import words_of
from sidecar.manifests.read.pod import PodTemplate, port_of

_SSHD_PORT = re.compile(r"sshd\b[^;&|\n]{0,200}?(?:\s-[A-Za-z]*p\s*|Port[= ])([0-9]{1,5})\b")
_CONFIGURED_PORT = re.compile(r"\bPort ([0-9]{1,5})\b[^\n]{0,200}sshd_config")
_CLIENT_PORT = re.compile(r"(?:rsh_args|ssh_args|\bssh\b)[^;&|\n]{0,80}?-p ?([0-9]{1,5})\b")
# Kubeflow's own MPI images, and those that copy their layout.
_KUBEFLOW_IMAGE = re.compile(r"(^|/)mpioperator/|kubeflow/trainer/|/home/mpiuser/\.sshd_config")


class Check(NamedTuple):
    peer_check: str
    is_guess: bool = False

    @property
    def title(self) -> str:
        port = self.peer_check.partition(":")[2]
        return (
            f"the launcher, until its workers {f'answer on port {port}' if port else 'have names'}"
        )

    @property
    def advice(self) -> list[str]:
        if self.is_guess or self.peer_check == "dns":
            guessed = (
                "that port is a guess" if self.is_guess else "sshd's port is not in the manifest"
            )
            return [f"{guessed}; set it with --ssh-port or muster/ssh-port"]
        return []


def check_for(launcher: PodTemplate, worker: PodTemplate, choices: Choices) -> Check:
    if port := choices.get("ssh-port") or _stated_port(launcher, worker):
        return Check(f"tcp:{port}")
    container = worker.trainer
    text = " ".join([container["image"].text(), *words_of(container)])
    if words_of(container)[:1] in (["sleep"], ["tail"]):  # it runs no sshd
        return Check("dns")
    if _KUBEFLOW_IMAGE.search(text):
        return Check("tcp:2222", is_guess=True)
    users = (owner["securityContext"]["runAsUser"].number(0) for owner in (container, worker.spec))
    # Port 22 needs root, and under hostNetwork it is the node's own.
    if any(users) or worker.spec["hostNetwork"].flag() or re.search(r"sshd\b.{0,200}\s-f", text):
        return Check("dns")
    return Check("tcp:22", is_guess=True)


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
