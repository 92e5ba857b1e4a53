"""Runs `inject` over a folder of public manifests, and checks that it harms none of them.

It reads the results with PyYAML and its own rules, so a clean `lint` is not its only proof.
"""

import sys
from pathlib import Path

import yaml

from tests.unit.manifests.command import inject, lint, templates

LEAST_GATED = 75  # 80% of the 93 files that hold a group of a supported kind
OURS = ("muster", "muster-wait", "muster-copy", "muster-pull")


def asked(containers):
    resources = [each.get("resources") or {} for each in containers]
    return {
        name for r in resources for side in ("requests", "limits") for name in r.get(side) or {}
    }


def harms_to_pod(before, after, trainjobs):
    added = [c for c in after.get("initContainers") or [] if c["name"].startswith(OURS)]
    own = (before.get("initContainers") or []) + before["containers"]
    if asked(added) - asked(own + trainjobs):
        yield "asks for a resource that the pod does not"
    for key in ("runAsUser", "seccompProfile"):
        if key in str(added) and key not in str(before):
            yield f"picks a {key}"
    for old, new in zip(before["containers"], after["containers"], strict=True):
        command = old.get("command") or []
        kept = (new.get("command") or [])[-len(command) :] if command else new.get("command") or []
        ignored = {"command": None, "volumeMounts": None}
        if kept != command or old | ignored != new | ignored:
            yield f"changes the container {old['name']}"


def harms(text, result):
    if result.code:
        yield f"exits {result.code}: {result.err}"
        return
    if not result.err:
        yield "says nothing"
    if "muster-state" not in result.out:
        if result.out != text:
            yield "gates nothing, yet changes the file"
        return
    # kubectl too ends the last line, which matters to a `|` scalar there.
    objects = [each for each in yaml.safe_load_all(text.removesuffix("\n") + "\n") if each]
    trainers = [each["spec"].get("trainer", {}) for each in objects if each["kind"] == "TrainJob"]
    trainjobs = [{"resources": each.get("resourcesPerNode")} for each in trainers]
    for old, new in zip(templates(objects), templates(result.objects), strict=True):
        yield from harms_to_pod(old["spec"], new["spec"], trainjobs)
    if inject(result.out).out != result.out:
        yield "a second run changes it"
    yield from lint(result.out).out.splitlines()


def main(folder):
    files, gated, faults = sorted(Path(folder).glob("*.y*ml")), 0, []
    for path in files:
        text = path.read_bytes().decode()
        result = inject(text)
        gated += "muster-state" in result.out
        faults += [f"{path.name}: {harm}" for harm in harms(text, result)]
    print(*faults, f"{gated} of {len(files)} files gated, {len(faults)} faults", sep="\n")
    return bool(faults) or gated < LEAST_GATED


sys.exit(main(sys.argv[1]))
