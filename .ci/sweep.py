"""Runs `inject` over a folder of public manifests, and checks that it harms none of them.

It reads the results with PyYAML and its own rules, so a clean `lint` is not its only proof.
"""

import sys
from pathlib import Path

import yaml

from tests.unit.manifests.command import IMAGE, lint, muster, templates

LEAST_GATED = 65  # 70% of the 93 files that hold a group of a supported kind
# The post-renderer, like the injector, is not asked for any one workload, and so needs evidence.
RUNS = (["inject"], ["inject", "--restarts", "3"], ["postrender"])
LIMITS = ("backoffLimit", "backoffLimitPerIndex", "maxRestarts", "maxRetry")
POLICIES = ("policies", "failurePolicy", "elasticPolicy")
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


def tightened(old, new):
    """Retry policies that are stricter than they were, anywhere in an object."""
    if isinstance(old, list) and isinstance(new, list):
        for pair in zip(old, new, strict=False):
            yield from tightened(*pair)
    elif isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in LIMITS and new.get(key, -1) < value:
                yield f"lowers {key}"
            elif key in POLICIES and new.get(key) != value:
                yield f"changes {key}"
            elif key == "restartPolicy" and new.get(key) != value:
                yield f"changes restartPolicy from {value}"
            elif not (key == "template" and "podFailurePolicy" in new):
                yield from tightened(value, new.get(key))
        if "podFailurePolicy" in new.keys() - old.keys() and old.get("backoffLimit") != 0:
            yield "adds a podFailurePolicy to a Job that retries"


def harms(text, result, run):
    if result.code == 2 and "--restarts" in run and "restart" in result.err:
        return  # it says why this workload cannot be restarted, and prints no manifest
    if result.code:
        yield f"exits {result.code}: {result.err}"
        return
    if not result.err and run != ["postrender"]:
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
    yield from tightened(objects, result.objects)
    if muster(result.out, *run, "--image", IMAGE).out != result.out:
        yield "a second run changes it"
    yield from lint(result.out).out.splitlines()


def main(folder):
    files, is_bad = sorted(Path(folder).glob("*.y*ml")), False
    for run in RUNS:
        gated, refused, faults = 0, 0, []
        for path in files:
            text = path.read_bytes().decode()
            result = muster(text, *run, "--image", IMAGE)
            gated += "muster-state" in result.out
            refused += result.code == 2
            faults += [f"{path.name}: {harm}" for harm in harms(text, result, run)]
        counts = f"{gated} of {len(files)} files gated, {refused} refused, {len(faults)} faults"
        print(*faults, f"{' '.join(run)}: {counts}", sep="\n")
        is_bad = is_bad or bool(faults) or (run == ["inject"] and gated < LEAST_GATED)
    return is_bad


sys.exit(main(sys.argv[1]))
