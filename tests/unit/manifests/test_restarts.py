"""`inject --restarts` loosens each kind's own policy, and `lint` names what does not agree."""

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
    whole,
)

EVICTED = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
GPU = {"limits": {"nvidia.com/gpu": 1}}


def restarting(workload, *flags):
    return gated(workload, "--restarts", "3", *flags)[0]


def changed(kind, **spec):
    workload = whole(kind)
    workload["spec"] |= spec
    return workload


def refusal(objects, *flags):
    result = inject(objects, *flags)
    assert (result.code, result.out) == (2, "")
    (line,) = result.err.splitlines()
    return line


def on_exit(action, operator, *values):
    codes = {"containerName": "trainer", "operator": operator, "values": list(values)}
    return {"action": action, "onExitCodes": codes}


def limits(spec):
    return [spec.get(key) for key in ("backoffLimit", "backoffLimitPerIndex", "maxFailedIndexes")]


@pytest.mark.parametrize(
    ("own", "policy", "wanted"),
    [
        ({"backoffLimit": None}, "Never", [24, 24, None]),
        ({"backoffLimit": 1}, "Never", [4, 4, None]),
        ({"backoffLimit": 2**31 - 1}, "Never", [2**31 - 1, 2**31 - 1, None]),
        ({"backoffLimit": None, "backoffLimitPerIndex": 2}, "Never", [None, 2, None]),
        ({"backoffLimit": 3}, "OnFailure", [12, None, None]),
    ],
)
def test_a_job_that_retries_pays_one_retry_for_giving_up_and_gets_no_failure_policy(
    own, policy, wanted
):
    job = changed("job", podReplacementPolicy="TerminatingOrFailed", **own)
    pod_spec(job)["restartPolicy"] = policy

    spec = restarting(job)["spec"]

    assert limits(spec) == wanted
    assert "podFailurePolicy" not in spec
    assert spec["podReplacementPolicy"] == "TerminatingOrFailed"
    assert pod_spec(spec)["restartPolicy"] == policy


@pytest.mark.parametrize("flags", [[], ["--fatal-exit-codes", "3"]])
@pytest.mark.parametrize("policy", ["Never", "OnFailure"])
def test_a_job_that_would_not_retry_keeps_its_policy_so_that_a_dead_node_ends_it(policy, flags):
    job = load("job")
    pod_spec(job)["restartPolicy"] = policy

    spec = restarting(job, *flags)["spec"]

    assert spec | {"template": None} == job["spec"] | {"template": None}
    assert pod_spec(spec)["restartPolicy"] == policy
    assert "evicted or killed ends the Job" in inject(job, "--restarts", "3").err


def test_fatal_exit_codes_end_a_job_that_retries_and_follow_a_change():
    job = restarting(changed("job", backoffLimit=2), "--fatal-exit-codes", "7,142-144")

    again = gated(job, "--fatal-exit-codes", "9")[0]

    assert job["spec"]["podFailurePolicy"]["rules"] == [on_exit("FailJob", "In", 7, 142, 144)]
    assert again["spec"]["podFailurePolicy"]["rules"] == [on_exit("FailJob", "In", 9)]
    assert limits(again["spec"]) == [8, 8, None]


def test_the_limit_for_each_index_never_decides_even_after_the_job_grows():
    job = restarting(changed("job", backoffLimit=1))
    job["spec"] |= {"completions": 9, "parallelism": 9}

    assert limits(gated(job)[0]["spec"]) == [9, 9, None]


def test_a_jobs_own_rules_stay():
    own = on_exit("FailJob", "In", 42)
    job = changed("job", podFailurePolicy={"rules": [own]})

    assert restarting(job)["spec"]["podFailurePolicy"]["rules"] == [own]
    assert "exit 42 is retried" in inject(job, "--restarts", "3").err
    assert "is retried" not in inject(job, "--restarts", "3", "--fatal-exit-codes", "40-45").err


@pytest.mark.parametrize("limit", [0, 2])
def test_a_rule_of_the_users_that_lists_the_fatal_codes_is_neither_doubled_nor_lost(limit):
    policy = {"rules": [on_exit("FailJob", "In", 42)]}
    job = changed("job", backoffLimit=limit, podFailurePolicy=policy)

    assert restarting(job, "--fatal-exit-codes", "42")["spec"]["podFailurePolicy"] == policy


def test_a_rank_that_only_followed_the_culprit_does_not_fail_a_job_that_retries_that_code():
    own = [on_exit("Ignore", "In", 75, 143), on_exit("FailJob", "NotIn", 75, 143)]

    spec = restarting(changed("job", podFailurePolicy={"rules": own}))["spec"]

    assert spec["podFailurePolicy"]["rules"] == [on_exit("Count", "In", 125), *own]
    assert spec["backoffLimit"] >= 4


@pytest.mark.parametrize("kind", ["job", "jobset", "statefulset", "volcano"])
def test_a_group_outwaits_an_eviction_a_jobs_longest_back_off_and_a_queue(kind):
    flag, seconds = waiter_flags(restarting(whole(kind))).split()

    assert flag == "--timeout"
    assert int(seconds) > max(340 + 600, 1800)


def test_a_trainer_has_as_long_to_save_as_the_kubelet_would_give_it():
    job = load("job")
    pod_spec(job)["terminationGracePeriodSeconds"] = 120

    assert variables_of(restarting(job))["MUSTER_STOP_GRACE"] == "120"
    assert variables_of(restarting(job, "--stop-grace", "5"))["MUSTER_STOP_GRACE"] == "5"
    assert "MUSTER_STOP_GRACE" not in variables_of(gated(job)[0])


def restartable_jobset(**job_spec):
    jobset = changed("jobset", failurePolicy={"maxRestarts": 5})
    for each in jobset["spec"]["replicatedJobs"]:
        each["template"]["spec"] |= {"backoffLimit": 0, **job_spec}
    return jobset


def test_a_jobset_keeps_its_own_restarts():
    spec = restarting(restartable_jobset())["spec"]

    assert spec["failurePolicy"] == {"maxRestarts": 5}
    for each in spec["replicatedJobs"]:
        assert limits(each["template"]["spec"]) == [0, None, None]
        assert "podFailurePolicy" not in each["template"]["spec"]


def test_only_a_fatal_exit_code_keeps_a_jobset_from_restarting():
    spec = restarting(restartable_jobset(), "--fatal-exit-codes", "3,42")["spec"]

    (rule,) = spec["failurePolicy"]["rules"]
    assert (rule["action"], rule["onJobFailureReasons"]) == ("FailJobSet", ["PodFailurePolicy"])


def test_a_jobset_whose_own_rules_fail_a_job_is_decided_by_them_alone():
    maintenance = {"rules": [EVICTED | {"action": "FailJob"}]}
    jobset = restartable_jobset(podFailurePolicy=maintenance)

    result = inject(jobset, "--restarts", "3", "--fatal-exit-codes", "3")

    spec = result.objects[0]["spec"]
    assert spec["failurePolicy"] == {"maxRestarts": 5}
    assert spec["replicatedJobs"][1]["template"]["spec"]["podFailurePolicy"] == maintenance
    assert "your rules alone decide" in result.err


def test_a_jobset_that_restarts_in_place_is_left_to_do_so():
    jobset = changed("jobset", failurePolicy={"restartStrategy": "InPlaceRestart"})

    assert "to use --restarts instead" in left_alone(jobset, "--restarts", "3")


def test_a_leaderworkerset_is_still_recreated_unless_an_exit_code_is_fatal():
    plain = inject(load("leaderworkerset"), "--restarts", "3")
    fatal = inject(load("leaderworkerset"), "--restarts", "3", "--fatal-exit-codes", "3")

    assert "restartPolicy" not in plain.objects[0]["spec"]["leaderWorkerTemplate"]
    assert fatal.objects[0]["spec"]["leaderWorkerTemplate"]["restartPolicy"] == "None"
    assert ("cannot fail" in plain.err, "cannot fail" in fatal.err) == (False, True)


def pytorchjob(policy, **spec):
    job = changed("pytorchjob", **spec)
    for each in job["spec"]["pytorchReplicaSpecs"].values():
        each["restartPolicy"] = policy
    return job


@pytest.mark.parametrize(("policy", "limit"), [("OnFailure", 8), ("Never", 2), ("ExitCode", 2)])
def test_a_pytorchjob_keeps_its_restart_policy(policy, limit):
    elastic = {"minReplicas": 4, "maxReplicas": 4, "maxRestarts": 100}
    job = pytorchjob(policy, elasticPolicy=elastic, runPolicy={"backoffLimit": 2})

    spec = restarting(job)["spec"]

    assert {each["restartPolicy"] for each in spec["pytorchReplicaSpecs"].values()} == {policy}
    assert (spec["elasticPolicy"], spec["runPolicy"]) == (elastic, {"backoffLimit": limit})
    said = inject(job, "--restarts", "3").err
    assert "elasticPolicy.maxRestarts: torchrun uses up these restarts" in said
    # Under Never, the operator leaves the other pods running after a lost one has failed the job.
    assert waiter_flags(spec).split()[1] == ("600" if policy == "Never" else "2400")


def test_a_fatal_exit_code_ends_a_pytorchjob_that_would_restart_for_ever():
    spec = restarting(pytorchjob("OnFailure"), "--fatal-exit-codes", "3")["spec"]

    assert spec["runPolicy"] == {"backoffLimit": 24, "cleanPodPolicy": "Running"}


def test_volcano_keeps_its_policies_and_one_that_would_end_the_job_for_a_follower_is_named():
    policies = [
        {"event": "PodFailed", "action": "RestartPod"},
        {"exitCode": 125, "action": "TerminateJob"},
    ]
    job = changed("volcano", policies=policies)

    spec = restarting(job)["spec"]

    assert (spec["policies"], spec["maxRetry"]) == (policies, 12)
    assert "whose peer failed exits 125" in inject(job, "--restarts", "3").err


def test_a_fatal_exit_code_ends_a_volcano_job_that_still_retries_the_others():
    job = load("volcano")
    pod_spec(job)["restartPolicy"] = "OnFailure"

    task = restarting(job, "--fatal-exit-codes", "3")["spec"]["tasks"][0]

    assert task["policies"] == [
        {"exitCode": 3, "action": "TerminateJob"},
        {"event": "PodFailed", "action": "RestartJob"},
    ]
    assert pod_spec(task)["restartPolicy"] == "Never"


def test_a_lost_pod_ends_a_volcano_job_that_would_never_replace_it():
    for task in restarting(load("volcano"))["spec"]["tasks"]:
        assert task["policies"] == [{"exitCode": c, "action": "TerminateJob"} for c in (137, 143)]


@pytest.mark.parametrize("kind", ["job", "volcano"])
def test_a_fatal_exit_code_changes_no_policy_of_a_pod_with_a_second_container(kind):
    job = changed("job", backoffLimit=2) if kind == "job" else load(kind)
    pod_spec(job)["restartPolicy"] = "OnFailure"
    pod_spec(job)["containers"].append({"name": "logs", "image": "shipper"})

    result = inject(job, "--restarts", "3", "--fatal-exit-codes", "3")

    assert pod_spec(result.objects)["restartPolicy"] == "OnFailure"
    assert "podFailurePolicy" not in result.out
    assert "policies" not in result.out
    assert "make the others native sidecars" in result.err


def test_an_appwrapper_keeps_its_own_retries():
    components = {"components": [{"template": load("pytorchjob")}]}
    wrapper = neighbour("AppWrapper", "w", components, "workload.codeflare.dev/v1beta2")
    assert "AppWrapper" not in inject(wrapper, "--restarts", "3").err

    fatal = inject(wrapper, "--restarts", "3", "--fatal-exit-codes", "3")
    assert "terminalExitCodes: the AppWrapper would run the workload again" in fatal.err


def test_a_containers_own_restart_rules_also_restart_the_ranks_that_followed():
    rule = {"action": "Restart", "exitCodes": {"operator": "In", "values": [42]}}
    job = load("job")
    trainer_of(job).update(restartPolicy="Never", restartPolicyRules=[rule])

    rules = trainer_of(restarting(job))["restartPolicyRules"]

    assert [each["exitCodes"]["values"] for each in rules] == [[42], [125]]
    assert waiter_flags(gated(job)[0]) == "--timeout 600 --on-timeout start"


def test_a_runtimes_limit_follows_its_own_number_of_nodes():
    runtime = load("trainingruntime")
    runtime["spec"]["mlPolicy"]["numNodes"] = 1

    (node,) = restarting(runtime)["spec"]["template"]["spec"]["replicatedJobs"]

    assert limits(node["template"]["spec"]) == [None, None, None]


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ("torchrun --max-restarts=10 a.py", "uses up its own restarts"),
        ("python3 -m torch.distributed.run a.py", "exits 1 whatever"),
        ("mkdir -p /out; python3 a.py >> log", ""),
    ],
)
def test_a_script_that_does_not_suit_restarts_is_kept_and_warned_of(script, told):
    job = changed("job", backoffLimit=1)
    trainer_of(job)["command"] = ["sh", "-ec", script]

    result = inject(job, "--restarts", "3", "--fatal-exit-codes", "42", "--no-diagnose")

    assert trainer_of(result.objects)["command"][-1] == script
    for said in (result.err, lint(result.out).err):
        assert told in said
        assert ("warning" in said) == bool(told)


def two_trainers():
    job = load("job")
    trainer_of(job)["resources"] = GPU
    pod_spec(job)["containers"].append(trainer_of(job) | {"name": "second"})
    return job


def over_ssh():
    job = load("job")
    trainer_of(job)["command"] = ["sh", "-c", "/usr/sbin/sshd; mpirun -H $HOSTS fit"]
    return job


@pytest.mark.parametrize(
    ("workload", "told"),
    [
        (load("mpijob"), "started over ssh"),
        (over_ssh(), "started over ssh"),
        (changed("pytorchjob", elasticPolicy={"minReplicas": 1, "maxReplicas": 8}), "fewer pods"),
        (changed("pytorchjob", elasticPolicy={"rdzvBackend": "etcd-v2"}), "use c10d"),
        (changed("job", maxFailedIndexes=1, backoffLimitPerIndex=0), "needs every rank"),
        (two_trainers(), "a second trainer"),
    ],
)
def test_a_group_that_cannot_be_restarted_keeps_its_gate_and_gets_one_warning(workload, told):
    workload = annotated(workload, restarts="3", fatal_exit_codes="2")

    assert "MUSTER_RESTARTS" not in variables_of(gated(workload))
    for result in (inject(workload), lint(workload)):
        (warning,) = (line for line in result.err.splitlines() if "warning" in line)
        assert told in warning
        assert "without --restarts" in warning


@pytest.mark.parametrize(
    ("workload", "options", "told"),
    [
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


def test_lint_names_what_was_changed_afterwards():
    jobset = restarting(load("jobset"))
    workers = jobset["spec"]["replicatedJobs"][1]["template"]["spec"]
    workers["backoffLimit"] = 1
    named(sidecar_of(workers)["env"], "MUSTER_RESTARTS")["value"] = "9"

    found = lint(jobset).out

    for told in ("one budget", "backoffLimit: every pod of the group counts"):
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
