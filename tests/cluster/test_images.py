"""Muster brings its own Python, so it works in any image. images/Dockerfile builds those here."""

import os

import pytest

from tests.cluster.namespace import until
from tests.cluster.workloads import injected, workload
from tests.unit.manifests import operators
from tests.unit.manifests.command import named, trainer_of

# The images' name, with {} in place of the Dockerfile's target.
IMAGES = os.environ.get("MUSTER_TEST_TRAINER_IMAGES", "")
BUSYBOX = os.environ.get("MUSTER_TEST_BUSYBOX_IMAGE", "")

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif(not (IMAGES and BUSYBOX), reason="MUSTER_TEST_TRAINER_IMAGES is not set"),
]

# The image, its shell, and its user. Every root is read-only, and none of the users has a name.
TRAINERS = [
    (IMAGES.format("debian"), ["sh"], 1000),
    (IMAGES.format("debian"), ["sh"], 1000780000),
    (BUSYBOX, ["/busybox", "sh"], 1000),
    (IMAGES.format("musl"), ["/bin/sh"], 1000),
    (IMAGES.format("settings"), ["/bin/sh"], 1000),
]
CRASH_ONCE = """
echo "attempt $MUSTER_ATTEMPT started"
[ -x /bin/env ] && /bin/env
[ "$MUSTER_ATTEMPT" = 1 ] && exit 0
[ "$NODE_RANK" = 4 ] && sleep 3 && exit 7
sleep 600
"""


def job(size, image, shell, user, script):
    manifest = workload("job")
    manifest["spec"] |= {"completions": size, "parallelism": size}
    trainer = trainer_of(manifest)
    trainer |= {"image": image, "command": [*shell, "-c", script]}
    trainer["securityContext"] = trainer["securityContext"] | {"runAsUser": user}
    # The runtime would not fit beside the wrapper if it counted against this.
    trainer["resources"] = {"requests": {"cpu": "100m"}, "limits": {"memory": "32Mi"}}
    return manifest


def await_success(namespace):
    finished = "--for=jsonpath={.status.phase}=Succeeded"
    namespace.kubectl("wait", "pods", "--all", finished, "--timeout=120s")


def test_one_group_of_five_images_is_gated_watched_and_restarted(namespace):
    pods = []
    for rank, trainer in enumerate(TRAINERS):
        gated, service = injected(job(len(TRAINERS), *trainer, CRASH_ONCE), "--restarts", "1")
        pods.append(operators.job(gated)[rank])
    *early, last = names = [pod["metadata"]["name"] for pod in pods]

    namespace.apply(service, *pods[:-1])
    namespace.await_present(early[0], len(early))
    assert not any("started" in namespace.output(name) for name in early)
    namespace.apply(pods[-1])
    await_success(namespace)

    for name in names:
        lines = namespace.output(name).splitlines()
        assert {"attempt 0 started", "attempt 1 started"} <= set(lines)
        assert not any(each["restartCount"] for each in namespace.statuses(name).values())
    told = namespace.kubectl("logs", early[0], "--container", "muster")
    assert any("rank 4" in line and "exit" in line and " 7" in line for line in told.splitlines())
    settings = ["LD_PRELOAD=/opt/preload.so", "LD_LIBRARY_PATH=/opt", "PYTHONHOME=/opt/conda"]
    seen = namespace.output(last).splitlines()
    assert {line for line in seen if line.startswith(("LD_", "PYTHONHOME"))} == set(settings)
    assert "preloaded" in seen


def test_the_trainer_starts_without_the_runtime_and_without_the_sidecar(namespace):
    flags = ["--diagnose", "--timeout", "3", "--on-timeout", "start"]
    gated, service = injected(job(2, *TRAINERS[2], "echo started"), *flags)
    no_runtime, no_sidecar = operators.job(gated)
    unable, broken = (
        named(p["spec"]["initContainers"], "muster") for p in (no_runtime, no_sidecar)
    )
    named(unable["volumeMounts"], "muster-runtime")["readOnly"] = True
    broken["args"] = ["serve", "--no-such-option"]

    namespace.apply(service, no_runtime, no_sidecar)

    first, second = namespace.pods(2)
    for name in (first, second):
        until(lambda name=name: "started" in namespace.output(name).split(), f"{name} to start")
    assert "runtime does not run here" in namespace.output(first)
    assert "runtime does not run here" not in namespace.output(second)
