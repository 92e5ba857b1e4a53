import re
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.rig.dns_server import DnsServer
from tests.rig.job import Job
from tests.rig.strict import forbid_impossible_events

pytest_plugins = ["tests.rig.browser", "tests.rig.namespaces"]

TRACEBACK = re.compile("Traceback")
# A real trainer logs tracebacks of its own when a peer goes.
OUR_TRACEBACK = re.compile(r'File "[^"]*/(sidecar/[\w/]+|muster-wait|_muster_hook)\.py"')

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
forbid_impossible_events()

# Under nohup or `&` these are ignored, and the processes that we start would inherit that.
for number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture
def dns():
    server = DnsServer()
    yield server
    server.close()


@pytest.fixture
def make_job(dns, tmp_path, request):
    """`make_job(size)`. Its processes end with the test, and none may have logged a traceback."""
    jobs = []

    def make(size):
        jobs.append(Job(size, dns, tmp_path / f"job-{len(jobs)}", forks=True))
        return jobs[-1]

    yield make
    for job in jobs:
        job.close()
    logs = [process.log for job in jobs for process in job.processes]
    print(*logs, sep="\n---\n")
    forbidden = OUR_TRACEBACK if request.node.get_closest_marker("torch") else TRACEBACK
    assert not any(forbidden.search(log) for log in logs)
