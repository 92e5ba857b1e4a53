"""No attempt starts while an evicted pod is saving, even under a leader that never knew it."""

import signal

import pytest

from tests.rig.job import eventually
from tests.rig.supervised import TRAINER, Supervised

SLOW_TO_SAVE = '[ -e "$0/evicted" ] || [ "$NODE_RANK" = 0 ] || trap "" TERM\n'


@pytest.mark.faults
def test_a_new_leader_waits_for_the_old_pod_of_a_rank_that_has_two_addresses(make_job):
    job = make_job(2)
    pods = Supervised(job, "--restarts", 1, script=SLOW_TO_SAVE + TRAINER).start_all()
    pods.await_attempt(0)
    (job.directory / "evicted").touch()
    (pods.state_dir(1) / "leaving").touch()
    evicted = pods.waiters[1]
    evicted.signal(signal.SIGTERM)
    pods.sidecars[0].sees(1, "leaving")
    pods.lose(0)

    pods.start(1)
    job.publish(1, job.address(1, 1), job.address(1))
    pods.sidecars[1].up()
    pods.start(0)

    pods.sidecars[0].sees(1, "leaving")
    assert pods.sidecars[0].stays_shut()
    assert len(pods.starts()) == 2
    evicted.kill()  # The kubelet's grace period has ended.
    eventually(lambda: len(pods.starts()) == 4)
