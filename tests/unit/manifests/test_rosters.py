"""What `inject` writes, read by the sidecar's own settings code in each pod that would be made."""

import pytest

from sidecar.config.from_options import Options, make_settings
from sidecar.config.pod import read_pod
from tests.unit.manifests import operators
from tests.unit.manifests.command import inject, lint, load, named, sidecar_of, templates, whole


def settings_in(pod, tmp_path):
    environ = operators.variables(pod, named(pod["spec"]["initContainers"], "muster"))
    names = ("peers", "size", "rank", "run_id", "beyond_roster", "peer_check")
    options = Options(**{name: environ.get(f"MUSTER_{name.upper()}") for name in names})
    (tmp_path / "resolv.conf").write_text("search team.svc.cluster.local svc.cluster.local\n")
    # The hostname is this machine's, as under hostNetwork it would be the node's.
    environ["MUSTER_RESOLV_CONF"] = str(tmp_path / "resolv.conf")
    return make_settings(options, read_pod(environ), environ)


def dns_name(pod):
    spec = pod["spec"]
    return (
        f"{spec['hostname']}.{spec['subdomain']}" if "hostname" in spec else pod["metadata"]["name"]
    )


@pytest.fixture
def check(tmp_path):
    """Every pod knows its own rank and everyone's name. Returns the run id, which they share."""

    def check(pods):
        settings = [settings_in(pod, tmp_path) for pod in pods]
        assert [each.rank for each in settings] == list(range(len(pods)))
        for each in settings:
            hosts = [peer.host.partition(".team")[0] for peer in each.roster]
            assert hosts == [dns_name(pod) for pod in pods]
        (run_id,) = {each.run_id for each in settings}
        return run_id

    return check


def jobset_pods(workload, attempt=0):
    return [pod for job in operators.jobset(workload, attempt)[0] for pod in operators.job(job)]


def test_job(check):
    assert check(operators.job(inject(load("job")).objects[0])) == "train-uid"


def test_job_with_a_generated_name(check):
    job = load("job") | {"metadata": {"generateName": "train-"}}

    created = inject(job).objects[0] | {"metadata": {"name": "train-x7k2p"}}

    assert check(operators.job(created))


@pytest.mark.parametrize("start", [0, 5])
def test_statefulset_has_no_run_id_since_its_pods_are_replaced_one_by_one(check, start):
    workload = whole("statefulset")
    workload["spec"]["ordinals"] = {"start": start}

    assert check(operators.statefulset(inject(workload).objects[0])) == ""


@pytest.mark.parametrize("policy", ["Shared", "UniquePerReplica"])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_each_leaderworkerset_replica_is_its_own_group(check, policy, size):
    workload = load("leaderworkerset")
    workload["spec"]["networkConfig"] = {"subdomainPolicy": policy}
    workload["spec"]["leaderWorkerTemplate"]["size"] = size

    pods, _ = operators.leaderworkerset(inject(workload).objects[0], group=1)

    assert check(pods) == "first"


def test_a_leaderworkerset_that_is_resized_needs_no_second_run(check):
    injected = inject(load("leaderworkerset")).objects[0]
    injected["spec"]["leaderWorkerTemplate"]["size"] = 5

    assert check(operators.leaderworkerset(injected, revision="second")[0]) == "second"
    assert lint(injected).code == 0


@pytest.mark.parametrize("replicas", [1, 3])
def test_jobset_is_one_group_with_a_new_run_id_for_each_attempt(check, replicas):
    workload = load("jobset")
    for each in workload["spec"]["replicatedJobs"]:
        each["replicas"] = replicas

    injected = inject(workload).objects[0]

    assert check(jobset_pods(injected, attempt=0)) != check(jobset_pods(injected, attempt=1))


def test_a_job_that_must_complete_first_is_not_in_the_jobsets_group(check):
    workload = load("jobset")
    workload["spec"]["replicatedJobs"][1]["dependsOn"] = [{"name": "driver", "status": "Complete"}]

    injected = inject(workload).objects[0]

    assert "initContainers" not in templates(injected)[0]["spec"]
    del injected["spec"]["replicatedJobs"][0]
    assert check(jobset_pods(injected))


@pytest.mark.parametrize("has_master", [True, False])
def test_pytorchjob(check, has_master):
    workload = load("pytorchjob")
    if not has_master:
        del workload["spec"]["pytorchReplicaSpecs"]["Master"]

    pods, _ = operators.pytorchjob(inject(workload).objects[0])

    assert check(pods) == ""


def test_a_torch_runtime_takes_its_size_from_each_trainjob(check):
    runtime = inject(load("trainingruntime")).objects[0]

    assert check(jobset_pods(operators.trainjob(runtime, "llama", nodes=7)))


@pytest.mark.parametrize("coordinator", [(0, 0), (1, 2)])
def test_a_jobsets_coordinator_is_rank_0(check, coordinator):
    workload = load("jobset")
    workload["spec"]["replicatedJobs"][1]["replicas"] = 3
    job, pod = coordinator
    workload["spec"]["coordinator"] = {"replicatedJob": "workers", "jobIndex": job, "podIndex": pod}

    driver, *workers = jobset_pods(inject(workload).objects[0])

    own, first = workers[3 * job : 3 * job + 3], workers[3 * job + pod]
    others = [each for each in workers if each not in own]
    assert check([first, *(each for each in own if each is not first), *others, driver])


def test_a_tfjob_is_led_by_its_chief_and_leaves_its_evaluator_out(check):
    workload = load("tfjob")

    injected = inject(workload).objects[0]

    replicas = injected["spec"]["tfReplicaSpecs"]
    assert replicas["Evaluator"] == workload["spec"]["tfReplicaSpecs"]["Evaluator"]
    assert check(operators.replicas(injected, "tfReplicaSpecs", ["Chief", "Worker", "PS"])) == ""


@pytest.mark.parametrize(
    ("kind", "key", "types"),
    [
        ("JAXJob", "jaxReplicaSpecs", ["Worker"]),
        ("XGBoostJob", "xgbReplicaSpecs", ["Master", "Worker"]),
        ("PaddleJob", "paddleReplicaSpecs", ["Master", "Worker"]),
    ],
)
def test_the_other_kubeflow_kinds(check, kind, key, types):
    workload = load("pytorchjob") | {"kind": kind}
    workload["spec"] = {key: {t: workload["spec"]["pytorchReplicaSpecs"][t] for t in types}}

    assert check(operators.replicas(inject(workload).objects[0], key, types)) == ""


def test_a_pod_that_joins_an_elastic_job_later_passes(tmp_path):
    workload = load("pytorchjob")
    workload["spec"]["elasticPolicy"] = {"minReplicas": 1, "maxReplicas": 64}
    injected = inject(workload).objects[0]
    injected["spec"]["pytorchReplicaSpecs"]["Worker"]["replicas"] += 1

    *first, later = (settings_in(pod, tmp_path) for pod in operators.pytorchjob(injected)[0])

    assert [each.size for each in first] == [4] * 4
    assert later.solo


def test_a_volcano_job_is_led_by_its_master(check):
    *workers, master = operators.volcano(inject(load("volcano")).objects[0])

    assert check([master, *workers]) == ""


def test_an_mpi_launcher_waits_for_every_worker(tmp_path):
    (launcher,) = operators.mpijob(inject(load("mpijob")).objects[0])[0][:1]

    made = settings_in(launcher, tmp_path)

    assert made.outside
    assert list(map(str, made.roster)) == [f"train-worker-{n}.train:2200" for n in range(3)]


def test_each_run_of_a_cronjob_is_its_own_group(check):
    spec = {"schedule": "@daily", "jobTemplate": {"spec": load("job")["spec"]}}

    cron, service = inject(load("job") | {"kind": "CronJob", "spec": spec}).objects

    run = {"metadata": {"name": "train-29876543"}, "spec": cron["spec"]["jobTemplate"]["spec"]}
    assert check(operators.job(run)) == "train-29876543-uid"
    assert service["metadata"]["name"] == "muster-train"


def test_a_second_run_follows_a_change_of_size():
    objects = inject(load("job")).objects
    objects[0]["spec"] |= {"completions": 9, "parallelism": 9}

    assert named(sidecar_of(inject(objects).objects)["env"], "MUSTER_SIZE")["value"] == "9"
