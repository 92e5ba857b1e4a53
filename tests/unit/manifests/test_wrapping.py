"""One pod shape for any image. An option that a workload cannot have costs it one warning."""

import pytest

from tests.unit.manifests.command import (
    IMAGE,
    WAIT,
    annotated,
    gated,
    inject,
    left_alone,
    lint,
    load,
    named,
    neighbour,
    pod_spec,
    templates,
    trainer_of,
    variables_of,
    whole,
    wrapper_flags,
)


def with_trainer(kind="job", **fields):
    workload = whole(kind)
    trainer_of(workload).update(fields)
    return workload


def waiter_of(objects):
    return named(pod_spec(objects)["initContainers"], "muster-wait")


def warnings(result):
    assert result.code == 0, result.err + result.out
    return [line for line in result.err.splitlines() if "warning" in line]


@pytest.mark.parametrize("image", ["busybox", "gcr.io/distroless/static", "example.com/trainer:1"])
@pytest.mark.parametrize("command", [["sh", "-c", "fit"], ["/solver", "--", "a"], ["python2"]])
@pytest.mark.parametrize("flags", [[], ["--restarts", "3"]])
def test_every_image_and_command_gets_the_same_shape(image, command, flags):
    job = with_trainer(image=image, command=command, args=["b"], imagePullPolicy="Never")

    result = gated(job, *flags)

    waiter, trainer = waiter_of(result), trainer_of(result)
    assert [each["name"] for each in pod_spec(result)["initContainers"]] == [
        "muster",
        "muster-wait",
    ]
    assert (waiter["image"], waiter["imagePullPolicy"]) == (image, "Never")
    watching = ["--after-init"] if flags else ["--after-init", "--no-launch-env"]
    assert trainer["command"] == [*waiter["command"], *watching, "--", *command]
    assert (waiter["command"][0], trainer["args"]) == (WAIT, ["b"])


@pytest.mark.parametrize("flags", [["--diagnose"], ["--stall-after", "9"], ["--master-port=auto"]])
def test_an_option_that_needs_the_wrapper_brings_the_launch_environment(flags):
    assert "--no-launch-env" not in wrapper_flags(gated(load("job"), *flags))


def test_no_diagnose_leaves_the_trainer_as_it_was_and_is_remembered():
    by_flag = gated(gated(load("job")), "--no-diagnose")

    assert trainer_of(by_flag) == trainer_of(load("job"))
    assert by_flag[0]["spec"] == gated(annotated(load("job"), diagnose="false"))[0]["spec"]
    assert variables_of(by_flag)["MUSTER_DIAGNOSE"] == "false"


def test_without_the_early_pull_or_watching_nothing_runs_in_the_trainers_image():
    result = gated(load("job"), "--no-diagnose", "--pre-pull", "false")

    assert waiter_of(result)["image"] == IMAGE
    assert "muster-runtime" not in str(result)


@pytest.mark.parametrize(
    ("trainer", "told", "image"),
    [
        ({"command": None}, "ENTRYPOINT", "example.com/trainer:1"),
        ({"resources": {"limits": {"memory": "128Mi"}}}, "too small", "example.com/trainer:1"),
        ({"resources": {"limits": {"ephemeral-storage": "10Mi"}}}, "to 64Mi", IMAGE),
    ],
)
def test_a_trainer_that_cannot_be_watched_is_gated_and_told_why(trainer, told, image):
    job = with_trainer(**trainer)

    result = gated(job)

    assert (trainer_of(result), waiter_of(result)["image"]) == (trainer_of(job), image)
    assert [told in line for line in warnings(inject(job))] == [True]
    assert warnings(inject(job, "--no-diagnose")) == []


def test_a_small_container_is_wrapped_only_if_someone_asks():
    small = {"limits": {"memory": "128Mi"}}
    default = neighbour(
        "LimitRange", "b", {"limits": [{"type": "Container", "default": small["limits"]}]}
    )

    assert wrapper_flags(gated([load("job"), default])) is None
    assert wrapper_flags(gated(with_trainer(resources=small), "--diagnose"))
    # This kind's gate is the wrapper.
    unasked = with_trainer("pytorchjob", resources=small)
    assert inject([unasked, load("jobset")]).objects[0] == unasked
    assert wrapper_flags(gated(unasked))


def trainjob(command):
    spec = {"runtimeRef": {"name": "torch"}, "trainer": {"command": command}}
    return neighbour("TrainJob", "llama", spec, "trainer.kubeflow.org/v1alpha1")


WRAPPING = ["--diagnose", "--stall-after=60", "--restarts=3", "--agree=id"]


@pytest.mark.parametrize("flag", [*WRAPPING, "--check=true", "--gate=exec"])
@pytest.mark.parametrize(
    "objects",
    [
        [with_trainer(command=None)],
        [with_trainer("trainingruntime", command=["tune", "run", "full"])],
        [load("trainingruntime"), trainjob(["python3", "a.py"])],
    ],
)
def test_a_trainer_that_cannot_be_wrapped_keeps_its_gate(objects, flag):
    result = gated(objects, flag)

    assert waiter_of(result)
    assert trainer_of(result) == trainer_of(objects)
    (warning,) = warnings(inject(objects, flag))
    assert f"without {flag.partition('=')[0]}" in warning


@pytest.mark.parametrize("flag", [*WRAPPING, "--leader-first", "--master-port=auto"])
def test_an_mpi_job_keeps_its_gate_whatever_the_option(flag):
    assert gated(load("mpijob"), flag) == gated(load("mpijob"))
    (warning,) = warnings(inject(load("mpijob"), flag))
    assert f"without {flag.partition('=')[0]}" in warning


@pytest.mark.parametrize(
    ("kind", "flags", "told"),
    [
        ("pytorchjob", ["--gate=init"], "without --gate init"),
        ("pytorchjob", ["--gate=probe", "--stall-after=9"], "without --gate probe"),
        ("job", ["--gate=init", "--check=true"], "without --gate init"),
        ("job", ["--gate=probe", "--restarts=3"], "without --restarts"),
        ("job", ["--gate=none", "--stall-after=9"], "without --stall-after"),
    ],
)
def test_a_gate_that_does_not_go_with_the_rest_gets_one_warning(kind, flags, told):
    assert gated(load(kind), *flags)
    assert [told in line for line in warnings(inject(load(kind), *flags))] == [True]


@pytest.mark.parametrize("flags", [[], ["--restarts", "3"]])
def test_a_runtimes_gate_does_not_depend_on_the_command_or_image_that_a_trainjob_replaces(flags):
    result = gated(load("trainingruntime"), *flags)

    assert waiter_of(result)["image"] == IMAGE
    assert "--after-init" in wrapper_flags(result)


def test_only_a_kind_whose_gate_is_the_wrapper_needs_a_command():
    assert "only the exec gate" in left_alone(with_trainer("pytorchjob", command=None))


def test_restarts_in_a_mesh_use_the_exec_gate():
    job = load("job")
    templates(job)[0]["metadata"] = {"labels": {"sidecar.istio.io/inject": "true"}}

    assert "muster-wait" not in str(gated(job, "--restarts", "3"))


@pytest.mark.parametrize("flags", [["--restarts", "3"], ["--gate", "exec"]])
@pytest.mark.parametrize(
    ("probe", "answer"),
    [({"httpGet": {"path": "/up", "port": "web"}}, "80/up"), ({"tcpSocket": {"port": 81}}, "81")],
)
def test_a_wrapper_that_may_hold_the_command_answers_its_liveness_probe(probe, answer, flags):
    job = with_trainer(livenessProbe=probe, ports=[{"name": "web", "containerPort": 80}])
    job["spec"]["backoffLimit"] = 1

    result = gated(job, *flags)

    assert wrapper_flags(result)[-2:] == ["--answer-probe", answer]
    assert trainer_of(result)["livenessProbe"] == probe
    assert warnings(inject(job, *flags)) == []
    assert "--answer-probe" not in wrapper_flags(gated(job, "--diagnose"))


def test_a_liveness_command_asks_the_waiter_first_until_muster_is_taken_out():
    probe = {"exec": {"command": ["cat", "/up"]}, "timeoutSeconds": 5}
    job = with_trainer(livenessProbe=probe)

    result = gated(job, "--restarts", "3")

    asking = {"exec": {"command": [WAIT, "--probe", "--", "cat", "/up"]}, "timeoutSeconds": 7}
    assert trainer_of(result)["livenessProbe"] == asking
    assert trainer_of(gated(result, "--gate", "none")) == trainer_of(job)


def test_lint_accepts_what_inject_makes_of_a_server_that_is_slow_to_start():
    health = {"httpGet": {"path": "/health", "port": 8000}}
    slow = health | {"periodSeconds": 10, "failureThreshold": 200}
    server = with_trainer("leaderworkerset", startupProbe=slow, livenessProbe=health)

    for flags in (["--restarts", "3"], ["--restarts", "3", "--gate", "exec"]):
        assert lint(gated(server, *flags)).code == 0


def test_the_options_for_stalls_reach_the_sidecar_as_flags_and_as_annotations():
    options = {"restarts": "1", "stall-after": "90", "progress-file": "/p", "on-stall": "restart"}
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]

    by_flag = gated(load("job"), "--diagnose", *flags)[0]

    assert by_flag["spec"] == gated(annotated(load("job"), diagnose="true", **options))[0]["spec"]
    wanted = {"MUSTER_DIAGNOSE": "true", "MUSTER_STALL_AFTER": "90", "MUSTER_PROGRESS_FILE": "/p"}
    assert variables_of(by_flag).items() >= (wanted | {"MUSTER_ON_STALL": "restart"}).items()
