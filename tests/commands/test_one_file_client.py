import ast
import shutil
from collections import Counter

import pytest

from sidecar.wait_client.bundle import one_file


def test_its_modules_define_no_name_twice_and_import_nothing_of_ours():
    tree = ast.parse(one_file(), feature_version=(3, 6))

    names = Counter(node.name for node in tree.body if hasattr(node, "name"))
    targets = [target for node in tree.body for target in getattr(node, "targets", ())]
    names.update(n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name))

    assert [name for name, count in names.items() if count > 1] == []
    assert "from sidecar" not in one_file()


@pytest.mark.system
@pytest.mark.skipif(not shutil.which("python3.6"), reason="python3.6 is not installed")
def test_it_supervises_and_runs_checks_on_the_oldest_python(make_job):
    job = make_job(1)
    state = job.state_dir(0)
    job.start(0, "--state-dir", state, "--restarts", 1, "--agree", "echo é").up()
    script = "echo attempt $MUSTER_ATTEMPT; (setsid sleep 600 &); exit 3"

    waiter = job.run(["python3.6", "-IS", state / "muster-wait.py", "--", "sh", "-c", script])

    assert waiter.exit_code() == 3
    assert "attempt 1\n" in waiter.log
    assert "gave up: 1 of 1 restarts are used" in waiter.log
