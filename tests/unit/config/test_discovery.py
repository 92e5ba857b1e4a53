"""Each platform's variables, as its controller sets them, give the right group or a clear error."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.config.discovery.facts import PlatformFacts
from sidecar.config.discovery.volcano import volcano
from sidecar.errors import ConfigError
from tests.unit.config.pods import DOMAIN, hosts_of, pod, refusal, settings

LWS = {"LWS_LEADER_ADDRESS": "llm-2.llm.ml", "LWS_GROUP_SIZE": "3", "LWS_WORKER_INDEX": "1"}
LWS_HOSTS = ["llm-2.llm.ml", "llm-2-1.llm.ml", "llm-2-2.llm.ml"]
PYTORCH = {
    "MASTER_ADDR": "bert-master-0",
    "PET_MASTER_ADDR": "bert-master-0",
    "MASTER_PORT": "23456",
    "PET_NNODES": "3",
    "PET_NPROC_PER_NODE": "8",
    "WORLD_SIZE": "24",
    "RANK": "2",
    "PET_NODE_RANK": "2",
}
ELASTIC = {"PET_RDZV_ENDPOINT": "bert-worker-0:23456", "PET_NNODES": "2:2"}
TRAIN_JOB = {"PET_MASTER_ADDR": "tj-node-0-0.tj", "PET_NNODES": "2", "PET_NODE_RANK": "1"}
VOLCANO = {
    "VC_A_WORKER_HOSTS": "vj-a-worker-0.vj,vj-a-worker-1.vj",
    "VC_A_WORKER_NUM": "2",
    "VC_MASTER_HOSTS": "vj-master-0.vj",
    "VC_MASTER_NUM": "1",
    "VC_TASK_INDEX": "1",
}
VOLCANO_HOSTS = ["vj-master-0.vj", "vj-a-worker-0.vj", "vj-a-worker-1.vj"]
TPU = {"TPU_WORKER_HOSTNAMES": "t-0.t,t-1.t", "TPU_WORKER_ID": "1"}
ONE_TPU = {"TPU_WORKER_HOSTNAMES": "localhost", "TPU_WORKER_ID": "0"}
SLURM = {"SLURM_JOB_NODELIST": "gpu[09-10],big", "SLURM_JOB_NUM_NODES": "3", "SLURM_NODEID": "1"}
CLUSTER = {
    "ps": ["tf-ps-0.ml.svc:2222"],
    "worker": ["tf-worker-0.ml.svc:2222", "tf-worker-1.ml.svc:2222"],
    "chief": ["tf-chief-0.ml.svc:2222"],
    "evaluator": ["tf-evaluator-0.ml.svc:2222"],
}


def tf(role="worker", index=1, cluster=CLUSTER):
    return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": role, "index": index}})}


def numbered(stem, numbers, service):
    return [f"{stem}-{number}.{service}.{DOMAIN}" for number in numbers]


def without(env, *names):
    return {name: value for name, value in env.items() if name not in names}


INDEX_1 = {"JOB_COMPLETION_INDEX": "1"}
# Platform, this pod, its variables, its options; then the hosts and the rank.
GROUPS = [
    ("Indexed Job", pod("j-1", "s"), INDEX_1, {"size": "2"}, numbered("j", [0, 1], "s"), 1),
    (
        "Indexed Job",
        pod("j-1", "s"),
        INDEX_1 | {"NNODES": "2", "MASTER_ADDR": "j-0.s"},
        {},
        numbered("j", [0, 1], "s"),
        1,
    ),
    (
        "JobSet",
        pod("js-w-0-1", "js"),
        INDEX_1,
        {"size": "2"},
        numbered("js-w-0", [0, 1], "js"),
        1,
    ),
    ("StatefulSet", pod("db-2", "s"), {}, {"size": "3"}, numbered("db", [0, 1, 2], "s"), 2),
    (
        "StatefulSet",
        pod("db-6", "s"),
        {},
        {"size": "2", "rank": "1"},
        numbered("db", [5, 6], "s"),
        1,
    ),
    ("LeaderWorkerSet", pod("llm-2-1", "llm"), LWS, {}, LWS_HOSTS, 1),
    ("LeaderWorkerSet", pod(), LWS, {}, LWS_HOSTS, 1),
    ("LeaderWorkerSet", pod("llm-2", "llm"), without(LWS, "LWS_WORKER_INDEX"), {}, LWS_HOSTS, 0),
    ("LeaderWorkerSet", pod(), LWS, {"size": "2", "rank": "0"}, LWS_HOSTS[:2], 0),
    (
        "LeaderWorkerSet",
        pod(),
        LWS | {"TPU_WORKER_HOSTNAMES": "llm-2.llm,llm-2-1.llm,llm-2-2.llm"},
        {},
        LWS_HOSTS,
        1,
    ),
    (
        "PyTorchJob",
        pod("bert-worker-1"),
        PYTORCH,
        {},
        ["bert-master-0", "bert-worker-0", "bert-worker-1"],
        2,
    ),
    ("PyTorchJob", pod("bert-worker-1"), ELASTIC, {}, ["bert-worker-0", "bert-worker-1"], 1),
    (
        "TrainJob",
        pod("tj-node-0-1", "tj"),
        TRAIN_JOB | INDEX_1 | {"WORLD_SIZE": "16"},
        {},
        ["tj-node-0-0.tj", "tj-node-0-1.tj"],
        1,
    ),
    ("Volcano", pod("vj-a-worker-1", "vj"), VOLCANO, {}, VOLCANO_HOSTS, 2),
    ("Volcano", pod(), without(VOLCANO, "VC_MASTER_HOSTS"), {}, VOLCANO_HOSTS[1:], 1),
    (
        "TensorFlow",
        pod("tf-worker-1"),
        tf(),
        {},
        [f"tf-{task}.ml.svc" for task in ("chief-0", "worker-0", "worker-1", "ps-0")],
        2,
    ),
    ("TPU", pod(), TPU, {}, ["t-0.t", "t-1.t"], 1),
    ("Slurm", pod("gpu10"), SLURM | PYTORCH, {}, ["gpu09", "gpu10", "big"], 1),
    ("Slurm", pod("big"), SLURM | {"SLURM_STEP_NODELIST": "gpu10,big"}, {}, ["gpu10", "big"], 1),
]


@pytest.mark.parametrize(("platform", "me", "env", "options", "hosts", "rank"), GROUPS)
def test_finds_the_group(platform, me, env, options, hosts, rank):
    made = settings(me, env, **options)

    assert (hosts_of(made), made.rank) == (hosts, rank)
    assert {peer.port for peer in made.roster} == {7411}
    assert platform in made.derived
    assert f"rank {rank}" in made.derived


# This pod, its variables, its options; then what the message must hold.
REFUSALS = [
    (pod(), {}, {}, ["no peers", "--peers"]),
    (pod(), {"MASTER_ADDR": "10.0.0.1", "WORLD_SIZE": "8"}, {}, ["WORLD_SIZE", "--peers"]),
    (pod("j-1", "s"), INDEX_1, {}, ["--size"]),
    (pod("j-1", "s"), INDEX_1 | {"WORLD_SIZE": "8"}, {}, ["--size"]),
    (pod("j-1"), INDEX_1, {"size": "2"}, ["subdomain", "--peers"]),
    (pod("ip-10-0-0-1"), {}, {"size": "2"}, ["hostNetwork"]),
    (pod("j-0", "s"), INDEX_1, {"size": "2"}, ["JOB_COMPLETION_INDEX", "--rank"]),
    (pod("js-w-1-1", "js"), INDEX_1, {"size": "8"}, ["JobSet", "--peers"]),
    (pod("db-5", "s"), {}, {"size": "3"}, ["ordinals.start", "--peers"]),
    (pod("db-0", "s"), {}, {"size": "3", "rank": "1"}, ["ordinals.start"]),
    (pod(), without(LWS, "LWS_GROUP_SIZE"), {}, ["LWS_GROUP_SIZE", "--size"]),
    (pod(), without(LWS, "LWS_LEADER_ADDRESS"), {}, ["LWS_LEADER_ADDRESS", "--peers"]),
    (pod(), without(LWS, "LWS_WORKER_INDEX"), {}, ["--rank"]),
    (pod(), LWS | {"LWS_LEADER_ADDRESS": "10.0.0.1"}, {}, ["LWS_LEADER_ADDRESS", "--peers"]),
    (pod(), LWS | {"LWS_GROUP_SIZE": "many"}, {}, ["LWS_GROUP_SIZE", "whole number"]),
    (pod(), LWS | {"LWS_GROUP_SIZE": "9" * 15}, {}, ["LWS_GROUP_SIZE", "16,384"]),
    (pod(), LWS | {"LWS_WORKER_INDEX": "3"}, {}, ["LWS_WORKER_INDEX", "out of range"]),
    (pod("llm-2-2", "llm"), LWS, {}, ["LWS_WORKER_INDEX", "rank 2", "--rank"]),
    (pod(), LWS | SLURM, {}, ["LWS_LEADER_ADDRESS", "SLURM_JOB_NODELIST", "--peers"]),
    (pod("t-2", "t"), ONE_TPU | {"JOB_COMPLETION_INDEX": "2"}, {}, ["--size"]),
    (pod(), without(PYTORCH, "PET_NNODES"), {}, ["WORLD_SIZE", "--size"]),
    (pod(), PYTORCH | {"WORLD_SIZE": "16"}, {}, ["WORLD_SIZE", "PET_NNODES"]),
    (pod(), PYTORCH | {"RANK": "1"}, {}, ["PET_NODE_RANK is 2", "RANK is 1"]),
    (pod(), ELASTIC | {"PET_NNODES": "2:4"}, {}, ["elastic", "--size"]),
    (pod(), without(TRAIN_JOB, "PET_NNODES"), {}, ["PET_NNODES", "--size"]),
    (pod("tj-other-0-1", "tj"), TRAIN_JOB, {}, ["PET_MASTER_ADDR", "--peers"]),
    (pod(), VOLCANO, {}, ["--rank"]),
    (pod(), VOLCANO | {"VC_MASTER_NUM": "2"}, {}, ["VC_MASTER_HOSTS", "VC_MASTER_NUM"]),
    (pod(), {"TF_CONFIG": "{cluster"}, {}, ["TF_CONFIG", "JSON"]),
    (pod(), tf("evaluator", 0), {}, ["evaluator", "--peers none"]),
    (pod(), tf(index=2), {}, ["worker 2"]),
    (pod(), tf(cluster={"worker": {"1": "tf-worker-1:2222"}}), {}, ["every host"]),
    (pod(), TPU, {"size": "4"}, ["names 2 pods", "--size is 4"]),
    (pod(), TPU | {"MEGASCALE_NUM_SLICES": "2"}, {}, ["one slice", "--peers"]),
    (pod(), SLURM | {"SLURM_JOB_NUM_NODES": "4"}, {}, ["SLURM_JOB_NUM_NODES"]),
    (pod(), SLURM | {"SLURM_STEP_NUM_TASKS": "24"}, {}, ["--ntasks-per-node=1"]),
    (pod(), SLURM | {"SLURM_JOB_NODELIST": "gpu[1-"}, {}, ["SLURM_JOB_NODELIST", "--peers"]),
]


@pytest.mark.parametrize(("me", "env", "options", "words"), REFUSALS)
def test_partial_or_conflicting_evidence_names_what_to_set(me, env, options, words):
    message = refusal(me, env, **options)

    assert all(word in message for word in words), message


def test_the_workload_beats_a_tpu_that_names_only_this_host():
    made = settings(pod("t-2", "t"), ONE_TPU | {"JOB_COMPLETION_INDEX": "2"}, size="4")

    assert (made.rank, made.size) == (2, 4)


def test_a_leader_without_a_tpu_is_still_in_its_group():
    workers = {"TPU_WORKER_HOSTNAMES": "llm-2-1.llm,llm-2-2.llm", "TPU_WORKER_ID": "0"}

    made = settings(pod(), LWS | workers)

    assert (hosts_of(made), made.rank) == (LWS_HOSTS, 1)


def test_given_peers_beat_any_evidence():
    made = settings(pod("b"), LWS | TPU | {"TF_CONFIG": "junk"}, peers="a,c,b")

    assert (hosts_of(made), made.rank) == (["a", "c", "b"], 2)


def test_a_pattern_takes_its_size_and_rank_from_the_platform():
    made = settings(pod(), TRAIN_JOB, peers="x-{rank}.x")

    assert (hosts_of(made), made.rank) == (["x-0.x", "x-1.x"], 1)


def test_a_job_index_is_no_rank_in_a_roster_of_several_jobs():
    assert settings(pod(), INDEX_1, peers="js-w-0-{0..1}.js").rank == 1
    assert "--rank" in refusal(pod(), INDEX_1, peers="js-w-{0..1}-{0..1}.js")


def test_volcano_files_stand_in_for_its_variables(tmp_path):
    (tmp_path / "a-worker.host").write_text("vj-a-worker-0.vj\nvj-a-worker-1.vj")
    (tmp_path / "master.host").write_text("vj-master-0.vj")
    (tmp_path / "spare.host").write_text("")

    assert volcano(PlatformFacts({}, pod()), tmp_path).hosts == VOLCANO_HOSTS


EVERY_SETTING = [
    *(LWS | PYTORCH | ELASTIC | TRAIN_JOB | VOLCANO | TPU | SLURM | tf() | INDEX_1).items()
]


@given(
    st.sampled_from([env for _, _, env, *_ in GROUPS]),
    st.dictionaries(
        st.sampled_from([name for name, _ in EVERY_SETTING]),
        st.sampled_from([value for _, value in EVERY_SETTING])
        | st.text("-:,.[]{}01a \n", max_size=8)
        | st.text(max_size=8),
        max_size=3,
    ),
    st.sampled_from([pod(), pod("j-1", "s")]),
)
def test_any_environment_gives_a_group_or_one_line(env, damage, me):
    try:
        made = settings(me, env | damage)
    except ConfigError as error:
        line = str(error)
    else:
        assert 0 <= made.rank < made.size
        line = made.derived
    assert line.isprintable()
