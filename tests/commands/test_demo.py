import re

import psutil
import pytest

from tests.rig.job import eventually


@pytest.mark.faults
def test_it_shows_a_start_a_crash_and_a_hang_and_leaves_nothing(make_job):
    demo = make_job(1).muster("demo")
    eventually(lambda: demo.log.count(" starts") == 6, 90)
    pods = psutil.Process(demo.popen.pid).children()

    assert demo.exit_code(60) == 0
    assert "without the leader" in demo.log
    assert "rank 5 waits on file://" in demo.log
    assert re.search(r"All 6 trainers began within \d+ ms", demo.log)
    assert "rank 4 failed first (ValueError in read_batch (train.py:" in demo.log
    assert re.search(
        r"5 ranks are in all_reduce .*, and only rank 1 is in \w+ \(train.py:\d+\)", demo.log
    )
    assert "ranks 0,2-5: in all_reduce" in demo.log
    assert re.search(r"began again \d+ ms after the crash", demo.log)
    assert "\x1b" not in demo.log
    assert len(pods) == 6
    assert not any(pod.is_running() for pod in pods)


def test_stopping_it_stops_its_pods(make_job):
    demo = make_job(1).muster("demo")
    eventually(lambda: "  | " in demo.log, 60)
    pods = psutil.Process(demo.popen.pid).children()

    assert demo.terminate() == 143
    assert pods
    assert not any(pod.is_running() for pod in pods)
