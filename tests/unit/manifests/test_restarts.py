"""`inject --restarts` makes each kind's own policy agree, and `lint` names what does not."""

import pytest

from tests.unit.manifests import operators
from tests.unit.manifests.command import (
    annotated,
    gated,
    inject,
    left_alone,
    lint,
    load,
    named,
    neighbour,
    pod_spec,
    sidecar_of,
    trainer_of,
    variables_of,
    waiter_flags,
)

EVICTED = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
GPU = {"limits": {"nvidia.com/gpu": 1}}


def restarting(workload, *flags):
    return gated(workload, "--restarts", "3", *flags)[0]


def changed(kind, **spec):
    workload = load(kind)
    workload["spec"] |= spec
    return workload


def refusal(objects, *flags):
    result = inject(objects, *flags)
    assert (result.code, result.out) == (2, "")
    (line,) = result.err.splitlines()
    return line


def test_a_job_replaces_lost_pods_and_fails_once_the_group_gives_up():
    job = changed("job", podReplacementPolicy="TerminatingOrFailed")
    pod_spec(job)["restartPolicy"] = "OnFailure"

    job = restarting(job)

    ignore, fail = job["spec"]["podFailurePolicy"]["rules"]
    assert (ignore, fail["action"]) == (EVICTED, "FailJob")
    assert fail["onExitCodes"] == {
        "containerName": "trainer", "operator": "NotIn", "values": [128, 137, 143, 255]
    }  # fmt: skip
    assert (job["spec"]["backoffLimit"], job["spec"]["podReplacementPolicy"]) == (16, "Failed")
    assert pod_spec(job)["restartPolicy"] == "Never"
    assert (variables_of(job)["MUSTER_RESTARTS"], waiter_flags(job)) == ("3", "--timeout 600")


def test_a_job_that_shrinks_to_one_pod_is_not_retried_after_a_kill():
    job = restarting(load("job"))
    job["spec"] |= {"completions": 1, "parallelism": 1}

    _, fail = gated(job)[0]["spec"]["podFailurePolicy"]["rules"]

    assert 137 not in fail["onExitCodes"]["values"]


def test_a_jobs_own_rules_and_higher_limits_stay():
    own = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}
    job = changed("job", podFailurePolicy={"rules": [own]}, backoffLimitPerIndex=1, backoffLimit=99)

    spec = restarting(job)["spec"]

    assert spec["podFailurePolicy"]["rules"][2:] == [own]
    assert (spec["backoffLimitPerIndex"], spec["backoffLimit"]) == (4, 99)
    assert "exit 42 is retried" in inject(job, "--restarts", "3").err
    assert "warning" not in inject(job, "--restarts", "3", "--fatal-exit-codes", "40-45").err


def test_under_a_queue_the_wait_for_a_replacement_has_an_end():
    job = load("job")
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "gpus"}

    assert waiter_flags(restarting(job)) == "--timeout 3600"


def test_a_jobset_is_not_started_again_after_the_group_gives_up():
    own = {"name": "again", "action": "RestartJobSetAndIgnoreMaxRestarts"}

    spec = restarting(changed("jobset", failurePolicy={"maxRestarts": 5, "rules": [own]}))["spec"]

    ours, kept = spec["failurePolicy"]["rules"]
    assert (ours["action"], ours["targetReplicatedJobs"]) == ("FailJobSet", ["driver", "workers"])
    assert kept == own
    assert [each["template"]["spec"].get("backoffLimit") for each in spec["replicatedJobs"]] == [
        None,
        12,
    ]
    assert "failurePolicy" not in restarting(load("jobset"))["spec"]


def test_a_jobset_that_restarts_in_place_is_left_to_do_so():
    jobset = changed("jobset", failurePolicy={"restartStrategy": "InPlaceRestart"})

    assert "to use --restarts instead" in left_alone(jobset, "--restarts", "3")


def test_a_leaderworkerset_replaces_only_the_lost_pod_and_says_that_it_cannot_fail():
    result = inject(load("leaderworkerset"), "--restarts", "3")

    assert result.objects[0]["spec"]["leaderWorkerTemplate"]["restartPolicy"] == "None"
    assert "this kind cannot fail" in result.err
    assert lint(result.out).code == 0


def test_a_pytorchjob_goes_by_exit_code_and_its_torchrun_does_not_retry():
    elastic = {"minReplicas": 4, "maxReplicas": 4, "maxRestarts": 100}

    spec = restarting(changed("pytorchjob", elasticPolicy=elastic, runPolicy={"backoffLimit": 0}))[
        "spec"
    ]

    assert {each["restartPolicy"] for each in spec["pytorchReplicaSpecs"].values()} == {"ExitCode"}
    assert (spec["elasticPolicy"]["maxRestarts"], spec["runPolicy"]["backoffLimit"]) == (0, 16)


def test_volcano_keeps_only_the_policies_that_are_not_about_failures():
    fatal = {"exitCode": 3, "action": "AbortJob"}
    mixed = {"events": ["PodFailed", "TaskCompleted"], "action": "CompleteJob"}
    job = changed("volcano", policies=[{"event": "PodEvicted", "action": "RestartJob"}])
    job["spec"]["tasks"][1]["policies"] = [mixed, fatal, {"exitCode": 1, "action": "RestartJob"}]

    spec = restarting(job)["spec"]

    assert "policies" not in spec
    assert spec["tasks"][1]["policies"] == [mixed | {"events": ["TaskCompleted"]}, fatal]


def test_a_trainjob_must_not_replace_the_runtimes_command():
    spec = {"runtimeRef": {"name": "torch"}, "trainer": {"command": ["python3", "a.py"]}}
    user = neighbour("TrainJob", "llama", spec, "trainer.kubeflow.org/v1alpha1")

    assert "podFailurePolicy" in str(restarting(load("trainingruntime")))
    assert "sets trainer.command" in inject(load("trainingruntime"), "--restarts", "3").err
    assert "TrainJob/llama" in refusal([load("trainingruntime"), user], "--restarts", "3")


@pytest.mark.parametrize(
    ("command", "wanted"),
    [
        ("torchrun|--max-restarts|10|a.py", "torchrun|--max-restarts|0|a.py"),
        (
            "python3|-m|torch.distributed.run|--max_restarts=3|a.py",
            "python3|-m|torch.distributed.run|--max_restarts=0|a.py",
        ),
        (
            "sh|-c|torchrun \\\n --max-restarts 12 a.py; torchrun --max-restarts='5' b.py",
            "sh|-c|torchrun \\\n --max-restarts 0 a.py; torchrun --max-restarts='0' b.py",
        ),
        ("torchrun|a.py|--max-restarts=3", "torchrun|a.py|--max-restarts=3"),
    ],
)
def test_torchruns_own_restarts_are_turned_off(command, wanted):
    job = load("job")
    trainer_of(job)["command"] = command.split("|")
    trainer_of(job)["env"] = [{"name": "PET_MAX_RESTARTS", "value": "3"}]

    trainer = trainer_of(restarting(job))

    assert "|".join(trainer["command"]).endswith(f"|--|{wanted}")
    assert named(trainer["env"], "PET_MAX_RESTARTS")["value"] == "0"


def two_trainers():
    job = load("job")
    trainer_of(job)["resources"] = GPU
    pod_spec(job)["containers"].append(trainer_of(job) | {"name": "second"})
    return job


@pytest.mark.parametrize(
    ("workload", "options", "told"),
    [
        (load("mpijob"), {}, "cannot stop MPI ranks"),
        (changed("pytorchjob", elasticPolicy={"minReplicas": 1, "maxReplicas": 8}), {}, "elastic"),
        (changed("job", maxFailedIndexes=1, backoffLimitPerIndex=0), {}, "needs every rank"),
        (two_trainers(), {}, "a second trainer"),
        (load("job"), {"gate": "init"}, "--restarts needs the exec gate, not init"),
        (load("job"), {"restarts": "-1"}, "muster/restarts: "),
        (load("jobset"), {"fatal_exit_codes": "0"}, "not a failure's exit code"),
        (load("job"), {"check": "a \\\n b"}, "one whole command on each line"),
    ],
)
def test_what_cannot_agree_gets_one_line(workload, options, told):
    workload = annotated(workload, **{"restarts": "3"} | options)

    linted = lint(workload)

    assert told in refusal(workload)
    assert told in linted.out + linted.err
    assert linted.code


def test_a_second_run_cannot_take_away_the_gate_that_restarts_need():
    assert "needs the exec gate" in refusal(restarting(load("job")), "--gate", "init")


def test_lint_names_what_was_changed_afterwards():
    jobset = restarting(load("jobset"))
    jobset["spec"]["failurePolicy"] = {"maxRestarts": 2}
    workers = jobset["spec"]["replicatedJobs"][1]["template"]["spec"]
    workers["backoffLimit"] = 0
    del workers["podFailurePolicy"]
    named(sidecar_of(workers)["env"], "MUSTER_RESTARTS")["value"] = "9"

    found = lint(jobset).out

    for told in ("one budget", "backoffLimit: lost pods", "not end the Job", "would start again"):
        assert told in found


def test_without_restarts_the_main_trainer_alone_is_supervised_and_no_policy_changes():
    job = gated(two_trainers(), "--gate", "exec")[0]

    first, second = pod_spec(job)["containers"]
    assert ("--supervise" in first["command"], "--supervise" in second["command"]) == (True, False)
    assert (job["spec"]["backoffLimit"], "podFailurePolicy" in job["spec"]) == (0, False)


def test_commands_reach_the_sidecar_as_they_were_written():
    checks = ["""test "$(nvidia-smi -L | wc -l)" = 8 # it's: {a}""", "echo $$ $(MUSTER_SIZE) '\\n'"]
    flags = [word for check in checks for word in ("--check", check)]

    job = gated(load("job"), *flags, "--agree", "id -u", "--preflight", "off")[0]

    pod = operators.job(job)[0]
    found = operators.variables(pod, sidecar_of(pod))
    assert (found["MUSTER_CHECK"].splitlines(), found["MUSTER_AGREE"]) == (checks, "id -u")
    assert found["MUSTER_PREFLIGHT"] == "off"
    assert "must be one line" in refusal(load("job"), "--check", "if a\nthen b; fi")
