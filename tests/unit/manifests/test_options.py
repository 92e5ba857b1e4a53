"""Options as annotations, the library call, and the output of the first release."""

import copy
from pathlib import Path

import pytest
import yaml

from sidecar.config.options import INJECT_OPTIONS
from sidecar.manifests.choices import Request
from sidecar.manifests.inject import inject_object
from tests.unit.manifests import operators
from tests.unit.manifests.command import (
    IMAGE,
    annotated,
    gated,
    inject,
    lint,
    load,
    muster,
    named,
    neighbour,
    sample,
    sidecar_of,
    trainer_of,
    waiter_flags,
)

RELEASED = Path(__file__).with_name("released")


def test_every_flag_but_the_image_is_an_annotation():
    flags = muster("", "inject", "--help").out.split("Options:")[1].split("\n  ")
    flags = {each.split()[0] for each in flags if each.startswith("--")}

    assert flags == {"--image", *(option.flag for option in INJECT_OPTIONS)}


@pytest.mark.parametrize(
    ("name", "value"),
    [("gate", "exec"), ("on-timeout", "start"), ("listen", ":7500"), ("require", "dns://store")],
)
def test_an_annotation_does_what_its_flag_does(name, value):
    by_annotation = gated(annotated(load("job"), **{name: value}))

    assert by_annotation[0]["spec"] == gated(load("job"), f"--{name}", value)[0]["spec"]
    assert by_annotation[0]["spec"] != gated(load("job"))[0]["spec"]


@pytest.mark.parametrize(
    ("name", "value", "told"),
    [
        ("gate", "door", "muster/gate: 'door' is not one of"),
        ("timeout", "10m", "muster/timeout: '10m' is out of range"),
        ("timeout", 45, "put it in quotes"),
        ("memory", "lots", "is not a quantity"),
        ("require", "ftp://store", "not a URL that can be checked"),
        ("leader-first", "true", "set --master-port"),
    ],
)
def test_a_bad_annotation_is_named_by_inject_and_lint(name, value, told):
    job = annotated(gated(load("job"))[0], **{name: value})
    fresh = annotated(load("jobset"), **{name: value})

    for result in (inject(job), inject(fresh)):
        assert (result.code, result.out) == (2, "")
        assert told in result.err
    assert told in lint(fresh).out + lint(fresh).err


def test_a_misspelt_annotation_is_named():
    workload = annotated(load("jobset"), timout="5")

    assert "muster/timout: is not an option" in inject(workload).err
    assert "muster/timout: is not an option" in lint(workload).out


def test_a_required_file_is_mounted_as_the_trainer_has_it():
    job = annotated(load("job"), require="file:///data/ready")
    trainer_of(job)["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]

    assert named(sidecar_of(gated(job))["volumeMounts"], "data")["readOnly"]


def test_the_kubelet_expands_nothing_in_a_users_option():
    job = gated(annotated(load("job"), require="http://store/$(MUSTER_SIZE)"))[0]

    pod = operators.job(job)[0]

    found = operators.variables(pod, sidecar_of(pod))
    assert found["MUSTER_REQUIRE"] == "http://store/$(MUSTER_SIZE)"


def test_one_object_is_injected_without_touching_the_callers_copy():
    job = load("job")
    before = copy.deepcopy(job)

    result = inject_object(job, Request(IMAGE, default_on_timeout="start"))

    (outcome,) = result.outcomes
    assert (job, outcome.reason) == (before, None)
    assert [each["metadata"]["name"] for each in outcome.services] == ["muster-train"]
    assert waiter_flags(result.manifest) == "--timeout 600 --on-timeout start"


@pytest.mark.parametrize(
    ("change", "context", "reason"),
    [
        ({"parallelism": 2}, [], "never_whole"),
        ({"completions": "four"}, [], "invalid"),
        ({}, [neighbour("Service", "muster-train", {"selector": {"a": "b"}})], "no_names"),
    ],
)
def test_one_object_that_is_not_gated_comes_back_with_a_code(change, context, reason):
    job = load("job")
    job["spec"] |= change

    result = inject_object(job, Request(IMAGE), context)

    assert (result.manifest, result.outcomes[0].reason) == (job, reason)


@pytest.mark.parametrize("kind", sorted(path.stem for path in RELEASED.glob("*.yaml")))
def test_the_first_releases_output_is_upgraded(kind):
    old = (RELEASED / f"{kind}.yaml").read_text()

    assert gated(old) == gated(sample(kind))
    assert list(yaml.safe_load_all(old)) != gated(old)
