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
# Kubeflow's own MPI images, and those that copy their layout.
_KUBEFLOW_IMAGE = re.compile(r"(^|/)mpioperator/|kubeflow/trainer/|/home/mpiuser/\.sshd_config")


def launcher_group(group: Group, worker: PodTemplate, choices: Choices) -> Group:
    """`group` has the launcher as its only role, and the workers as its roster."""
    check, is_guess = _check_for(group.pods[0], worker, choices)
    port = check.partition(":")[2]
    sign = f"answer on port {port}" if port else "have names"
    doubt = "that port is a guess" if is_guess else "sshd's port is not in the manifest"
    return replace(
        group,
        options={"peer-check": check},
        title=f"the launcher, until its workers {sign}",
        is_launcher=True,
        may_stay_short=group.may_stay_short or is_guess,
        advice=[f"{doubt}; set it with --ssh-port or muster/ssh-port"] * (is_guess or not port),
    )


def _check_for(launcher: PodTemplate, worker: PodTemplate, choices: Choices) -> tuple[str, bool]:
    if port := choices.get("ssh-port") or _stated_port(launcher, worker):
        return f"tcp:{port}", False
    container = worker.trainer
    text = " ".join([container["image"].text(), *words_of(container)])
    if words_of(container)[:1] in (["sleep"], ["tail"]):  # it runs no sshd
        return "dns", False
    if _KUBEFLOW_IMAGE.search(text):
        return "tcp:2222", True
    users = (owner["securityContext"]["runAsUser"].number(0) for owner in (container, worker.spec))
    # Port 22 needs root, and under hostNetwork it is the node's own.
    if any(users) or worker.spec["hostNetwork"].flag() or re.search(r"sshd\b.{0,200}\s-f", text):
        return "dns", False
    return "tcp:22", True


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
