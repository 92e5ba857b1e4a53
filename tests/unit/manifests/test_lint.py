"""Each mistake is made in a manifest that `inject` has just left sound."""

import pytest

from tests.unit.manifests.command import (
    inject,
    lint,
    named,
    pod_spec,
    sample,
    sidecar_of,
    templates,
)


def sound(kind="job", *arguments):
    return inject(sample(kind), *arguments).objects


def finding(objects):
    """The only one."""
    result = lint(objects)
    assert result.code == 1, result.err
    (line,) = result.out.splitlines()
    return line


def set_variable(objects, name, value):
    env = sidecar_of(objects)["env"]
    env[:] = [each for each in env if each["name"] != name] + [{"name": name, "value": value}]


def test_a_finding_has_the_line_the_object_the_field_and_the_fix():
    text = inject(sample("job")).out.replace("parallelism: 4", "parallelism: 3")

    assert finding(text) == (
        "stdin:9: Job/train: spec.parallelism: only 3 of 4 completions run at once, "
        "so the group is never whole; set it to 4"
    )


def test_a_workload_without_muster_is_judged_as_if_it_were_gated():
    first, second = lint(sample("statefulset")).out.splitlines()

    assert "spec.podManagementPolicy: start-up is ordered" in first
    assert "Service/peers: spec.publishNotReadyAddresses" in second


def test_no_service():
    assert "Service 'muster-train', which was not found" in finding(sound()[:1])


def test_a_service_in_another_namespace():
    job, service = sound()
    job["metadata"]["namespace"], service["metadata"]["namespace"] = "one", "other"

    assert "was not found" in finding([job, service])


@pytest.mark.parametrize(
    ("field", "value", "told"),
    [
        ("clusterIP", "", "is not headless"),
        ("publishNotReadyAddresses", False, "set it to true"),
        ("selector", {"app": "other"}, "does not select all pods"),
    ],
)
def test_a_service_that_gives_no_names(field, value, told):
    job, service = sound()
    service["spec"][field] = value

    line = finding([job, service])

    assert f"Service/muster-train: spec.{field}: " in line
    assert told in line


@pytest.mark.parametrize(
    ("kind", "change", "told"),
    [
        ("statefulset", {"podManagementPolicy": "OrderedReady"}, "set it to Parallel"),
        ("leaderworkerset", {"startupPolicy": "LeaderReady"}, "set it to LeaderCreated"),
        ("jobset", {"network": {"publishNotReadyAddresses": False}}, "set it to true"),
        ("jobset", {"network": {"enableDNSHostnames": False}}, "no headless Service"),
        ("job", {"completionMode": "NonIndexed"}, "set it to Indexed"),
        ("job", {"completions": 5, "parallelism": 5}, "size is 4, but the group has 5 pods"),
        ("statefulset", {"replicas": 3}, "size is 4, but the group has 3 pods"),
    ],
)
def test_a_workload_that_never_becomes_whole(kind, change, told):
    objects = sound(kind)
    objects[0]["spec"] |= change

    assert told in finding(objects)


def test_a_roster_that_spans_a_dependency():
    (jobset,) = sound("jobset")
    jobset["spec"]["replicatedJobs"][1]["dependsOn"] = [{"name": "driver", "status": "Ready"}]

    roster, leftover = lint(jobset).out.splitlines()

    assert "the roster's size is 4, but the group has 3 pods" in roster
    assert "replicatedJobs[0].template.spec.template: start-up is ordered" in leftover


@pytest.mark.parametrize(
    ("name", "value", "told"),
    [
        ("MUSTER_PEERS", "train-{0..7}.muster-train", "names 8 pods, but --size is 4"),
        ("MUSTER_PEERS", "train-{rank}.typo", "the roster has 'train-0.typo'"),
        ("MUSTER_SIZE", "four", "not a whole number"),
        ("MUSTER_RANK", "0", "every pod of this template would have rank 0"),
        ("MUSTER_LISTEN", "127.0.0.1:7411", "on loopback"),
        ("MUSTER_REQUIRE", "tcp://train-0.muster-train:29500", "use --leader-first"),
        ("MUSTER_REQUIRE", "dns://store http://muster-train:8000/health", "port 8000"),
        ("MUSTER_REQUIRE", "tcp://localhost:6379", "is gated"),
        ("MUSTER_REQUIRE", "ftp://store", "not a URL that can be checked"),
        ("MUSTER_PEER_CHECK", "tcp:29500", "is gated"),
        ("MUSTER_PEER_CHECK", "ping", "'ping' is not a check"),
        ("MUSTER_LEADER_FIRST", "true", "set --master-port"),
        ("MUSTER_MASTER_PORT", "auto", "never told which port"),
        ("MUSTER_MASTER_PORT", "7411", "the sidecar's own port"),
        ("MUSTER_LOG_FORMAT", "xml", "is not one of text, json"),
        ("MUSTER_REQUIRE", "file:///data/ready", "in no volume that the sidecar mounts"),
    ],
)
def test_a_sidecar_setting_that_hangs_the_job(name, value, told):
    objects = sound()
    set_variable(objects, name, value)

    assert told in finding(objects)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MUSTER_PEERS", "train-{0..3}.muster-train.team.svc.cluster.local."),
        ("MUSTER_REQUIRE", "tcp://store:9000 dns://muster-train?count=4 file:///run/muster/go"),
        ("MUSTER_REQUIRE", "https://muster-train.example.com/ready"),
        ("MUSTER_PEER_CHECK", "dns"),
    ],
)
def test_a_sound_setting_is_no_finding(name, value):
    objects = sound()
    set_variable(objects, name, value)

    assert (lint(objects).code, lint(objects).out) == (0, "")


def test_a_roster_that_was_written_by_hand_may_span_workloads():
    objects = sound()
    del templates(objects)[0]["metadata"]["labels"]["muster/group"]
    set_variable(objects, "MUSTER_SIZE", "5")
    set_variable(objects, "MUSTER_PEERS", "train-{0..3}.muster-train,chief-0.muster-train")

    assert lint(objects).out == ""
    set_variable(objects, "MUSTER_PEERS", "train-{0..4}.muster-train")
    assert "the roster's size is 5" in finding(objects)


def test_flags_are_read_as_well_as_variables():
    objects = sound()
    sidecar_of(objects)["args"] += ["--size=5"]

    assert "the roster's size is 5" in finding(objects)


def test_muster_run_in_a_shell_line_is_read_too():
    job, service = sound()
    spec = pod_spec(job)
    del spec["initContainers"]
    script = "exec muster run --peers 'train-{0..2}.muster-train' -- torchrun train.py"
    spec["containers"][0]["command"] = ["bash", "-ec", script]

    assert "the roster's size is 3, but the group has 4 pods" in finding([job, service])


@pytest.mark.parametrize(("size", "code"), [(1000, 0), (1001, 1)])
def test_a_name_that_fits_at_rank_999_but_not_at_1000(size, code):
    text = sample("job").replace("name: train\n", f"name: {'a' * 59}\n").replace(": 4", f": {size}")

    result = inject(text)

    assert result.code == 2 * code
    assert ("rank 1000" in result.err) == ("rank 1000" in lint(text).out) == bool(code)


def test_a_statefulset_name_that_leaves_no_room_for_the_revision_label():
    text = sample("statefulset").replace("name: train\n", f"name: {'a' * 53}\n")

    assert "has 53 characters" in lint(text).out


def test_host_network_without_cluster_dns():
    objects = sound()
    pod_spec(objects)["hostNetwork"] = True

    assert "dnsPolicy: with hostNetwork" in finding(objects)
    assert finding(objects).endswith("set it to ClusterFirstWithHostNet")


def test_a_probe_gate_with_the_default_budget():
    objects = sound("job", "--gate", "probe")
    sidecar_of(objects)["startupProbe"] = {"httpGet": {"path": "/ready", "port": 7411}}

    assert "startupProbe: it may fail for 30 s" in finding(objects)


def test_a_liveness_probe_that_would_kill_the_waiting_trainer():
    objects = sound("job", "--gate", "exec")
    pod_spec(objects)["containers"][0]["livenessProbe"] = {"grpc": {"port": 8000}}

    for result in (lint(objects), inject(objects)):
        assert result.code == 0
        assert "fail for 30 s, but Muster may hold the command up to 600" in result.err


def test_a_readiness_probe_that_keeps_a_pytorchjob_pod_nameless():
    objects = sound("pytorchjob")
    pod_spec(objects)["containers"][0]["readinessProbe"] = {"tcpSocket": {"port": 23456}}

    assert "have DNS names only while Ready" in finding(objects)


def test_a_sidecar_that_is_an_ordinary_init_container():
    objects = sound()
    del sidecar_of(objects)["restartPolicy"]

    assert "restartPolicy: the sidecar is an ordinary init container" in finding(objects)


def test_a_waiter_ahead_of_the_sidecar():
    objects = sound()
    pod_spec(objects)["initContainers"].reverse()

    assert "put the sidecar first" in finding(objects)


def test_a_sidecar_that_needs_a_waiter_and_has_none():
    objects = sound("job", "--no-diagnose")
    inits = pod_spec(objects)["initContainers"]
    inits.remove(named(inits, "muster-wait"))

    assert "no container here runs it" in finding(objects)


def test_restarts_that_have_no_wrapper():
    objects = sound("job", "--no-diagnose")
    set_variable(objects, "MUSTER_RESTARTS", "3")

    assert "--restarts needs the waiter to wrap" in finding(objects)


def test_a_template_without_the_sidecar():
    objects = sound("leaderworkerset")
    del templates(objects)[1]["spec"]["initContainers"]

    assert "workerTemplate.spec: these pods have no sidecar" in finding(objects)


def test_a_trainer_on_the_sidecars_port():
    objects = sound()
    pod_spec(objects)["containers"][0]["ports"] = [{"containerPort": 7411}]

    assert "the sidecar listens on port 7411 too" in finding(objects)
