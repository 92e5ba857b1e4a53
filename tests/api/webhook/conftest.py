import json
from contextlib import closing

import pytest

from tests.rig.injector import ApiServer, Injector

ASSUMED = {
    "apiVersion": "v1",
    "kind": "ResourceQuota",
    "metadata": {"name": "all"},
    "spec": {"hard": {"cpu": "400"}},
}


@pytest.fixture(scope="session")
def api_server():
    with closing(ApiServer()) as server:
        yield server


@pytest.fixture(autouse=True)
def api(api_server):
    api_server.reset()
    return api_server


def start(factory, api, *flags, **more):
    with closing(Injector(factory.mktemp("injector"), api, *flags, **more)) as started:
        yield started
    assert "Traceback" not in started.log


@pytest.fixture(scope="session")
def injector(tmp_path_factory, api_server):
    yield from start(tmp_path_factory, api_server)


@pytest.fixture(scope="session")
def upgraded(tmp_path_factory, api_server):
    """Another image and other defaults."""
    assumed = tmp_path_factory.mktemp("assumed") / "quota.json"
    assumed.write_text(json.dumps(ASSUMED))
    flags = [
        "--timeout",
        "45",
        "--on-timeout",
        "start",
        "--log-format",
        "json",
        "--assume",
        assumed,
    ]
    yield from start(tmp_path_factory, api_server, *flags, image="example.com/muster:2")
