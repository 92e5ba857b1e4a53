"""Settings that would hang a job together are refused, and their near misses are not."""

import pytest

from tests.unit.config.pods import DOMAIN, refusal, settings

GROUP = {"peers": "job-{0..2}.svc", "rank": "1"}
LEADER_FIRST = {"leader_first": True, "master_port": "1234"}


@pytest.mark.parametrize(
    ("options", "env", "words"),
    [
        ({"require": (f"tcp://job-0.svc.{DOMAIN}:29500",)}, {}, "use --leader-first"),
        ({"require": ("http://job-2:80",), "master_port": "80"}, {}, "use --leader-first"),
        ({"require": ("tcp://localhost:29500",)}, {}, "use --leader-first"),
        ({"require": ("tcp://job-0.svc:23456",)}, {"MASTER_PORT": "23456"}, "use --leader-first"),
        ({"require": ("tcp://job-1.svc:29500",), "peer_check": "dns"}, {}, "master port"),
        ({"require": ("http://job-0.svc:7411/ready",)}, {}, "wait for itself"),
        (LEADER_FIRST | {"peer_check": "dns"}, {}, "drop --peer-check"),
        ({"master_port": "auto", "peer_check": "tcp:22"}, {}, "drop --peer-check"),
        (LEADER_FIRST, {"PET_MASTER_PORT": "23456"}, "PET_MASTER_PORT"),
        (LEADER_FIRST | {"master_port": "auto"}, {"MASTER_PORT": "23456"}, "MASTER_PORT"),
        (LEADER_FIRST, {"MASTER_ADDR": "job-2.svc"}, "names rank 2"),
        ({"progress_file": "/data/step"}, {}, "without --stall-after"),
        ({"on_stall": "restart", "restarts": "2"}, {}, "without --stall-after"),
        ({"on_stall": "restart", "stall_after": "300"}, {}, "without --restarts"),
        ({"stall_after": "300", "peer_check": "dns"}, {}, "drop --peer-check"),
    ],
)
def test_refused(options, env, words):
    assert words in refusal(env=env, **GROUP, **options)


@pytest.mark.parametrize(
    ("options", "env"),
    [
        ({"require": ("tcp://job-10.svc:29500", "tcp://job-0.svc:22", "dns://job-0.svc")}, {}),
        ({"require": ("tcp://job-0.svc:29500",), "peer_check": "dns"}, {}),
        ({"require": ("dns://job-0.svc", "file:///ready"), "master_port": "auto"}, {}),
        (LEADER_FIRST, {"MASTER_PORT": "1234", "MASTER_ADDR": "job-0"}),
        (LEADER_FIRST, {"MASTER_PORT": "tcp://10.0.0.1:80"}),
        (LEADER_FIRST | {"master_port": "auto"}, {}),
    ],
)
def test_accepted(options, env):
    assert settings(env=env, **GROUP, **options).size == 3
