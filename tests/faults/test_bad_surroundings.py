"""A state directory or a descriptor limit that is not as it should be."""

import json
import os

import psutil
import pytest

from tests.rig.crowd import Crowd
from tests.rig.job import MUSTER


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[:-20],
        lambda text: "\0" * len(text),
        lambda text: json.dumps(json.loads(text) | {"format": 99}),
        lambda text: text.replace("127.1.0.1,", ""),
    ],
    ids=["torn", "zeroed", "newer", "too few addresses"],
)
def test_a_spoilt_state_is_a_warning_and_opens_nothing(make_job, spoil):
    job = make_job(2)
    state = job.state_dir(1) / "state.json"
    pods = [job.start(0), job.start(1, "--state-dir", state.parent)]
    assert pods[1].opens()
    for pod in pods:
        pod.kill()
    state.write_text(spoil(state.read_text()))

    member = job.start(1, "--state-dir", state.parent)

    assert member.stays_shut(0.3)
    assert "warning: cannot read state.json" in member.log
    job.start(0)
    assert member.opens()


@pytest.mark.system
@pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")
@pytest.mark.parametrize("options", ["size=4k", "ro"])
def test_a_full_or_read_only_state_directory_is_a_warning(make_job, options):
    job = make_job(2)
    state = job.state_dir(0)
    state.mkdir()
    mount = f'mount -t tmpfs -o {options} none "$0" && {{ echo x >"$0/filler"; exec "$@"; }}'
    wrapper = ["unshare", "--mount", "sh", "-c", mount, state]
    leader = job.start(0, "--state-dir", state, "--needs-waiter", wrapper=wrapper).up()
    inside = ["nsenter", "--mount", "--target", leader.popen.pid, "--wd"]
    waiter = job.run([*inside, *MUSTER, "wait", "--state-dir", state, "--url", leader.url])
    assert leader.stays_shut()

    member = job.start(1)

    assert waiter.exit_code(60) == 0
    assert member.opens()
    assert leader.log.count("warning: cannot write state.json") == 1


def test_a_state_directory_that_cannot_be_made_is_a_warning(make_job, tmp_path):
    (tmp_path / "file").touch()

    pods = make_job(2).start_all("--state-dir", tmp_path / "file" / "state")

    assert all(pod.opens() for pod in pods)
    assert "warning: cannot prepare" in pods[0].log


def limit(flags):
    return ["sh", "-c", f'ulimit {flags} && exec "$@"', "sh"]


def test_a_low_soft_descriptor_limit_is_raised(make_job):
    job = make_job(40)
    leader = job.start(0, wrapper=limit("-Sn 48")).up()

    with Crowd(job) as crowd:
        crowd.start(range(1, 40))

        assert leader.opens(60)
        assert psutil.Process(leader.popen.pid).num_fds() > 48


def test_a_low_hard_descriptor_limit_is_an_error_at_start(make_job):
    leader = make_job(1000).start(0, wrapper=limit("-n 1024"))

    assert leader.exit_code() == 2
    assert "needs 2128 open files, but the limit is 1024" in leader.log
