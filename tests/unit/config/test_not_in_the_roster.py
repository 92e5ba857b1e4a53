"""A launcher waits for a roster that it is not in; a pod added later may pass it by."""

import pytest

from tests.unit.config.pods import pod, refusal, settings


@pytest.mark.parametrize("check", ["dns", "tcp:22"])
@pytest.mark.parametrize("workers", [1, 3])
def test_a_launcher_waits_for_every_worker(tmp_path, check, workers):
    hostfile = tmp_path / "hostfile"
    hostfile.write_text("".join(f"pi-worker-{n}.pi.ml.svc slots=8\n" for n in range(workers)))

    made = settings(pod("pi-launcher", "pi"), peers_file=str(hostfile), peer_check=check)

    assert (made.outside, made.size, made.solo) == (True, workers, False)


def test_a_named_launcher_does_not_take_its_job_index_for_a_rank():
    env = {"JOB_COMPLETION_INDEX": "0", "MUSTER_HOSTNAME": "launcher-0"}

    assert settings(pod("launcher-0"), env, peers="node-{0..1}", peer_check="tcp:22").outside


def test_a_launcher_that_is_also_a_worker_has_its_rank():
    made = settings(pod("launcher", "pi"), peers="launcher.pi,worker-0.pi", peer_check="tcp:22")

    assert (made.outside, made.rank) == (False, 0)


@pytest.mark.parametrize("rank", ["2", None])
def test_a_pod_beyond_the_roster_passes_only_if_that_was_asked_for(rank):
    given = {"me": pod("db-2", "db"), "peers": "db-{0..1}.db", "rank": rank}

    made = settings(**given, beyond_roster="pass")

    assert made.solo
    assert "beyond the roster" in made.derived
    assert "--rank" in refusal(**given)


def test_a_negative_rank_never_passes():
    assert "out of range" in refusal(peers="a,b", rank="-1", beyond_roster="pass")
