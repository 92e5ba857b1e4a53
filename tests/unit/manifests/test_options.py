"""Options as annotations."""

import pytest

from sidecar.config.options import INJECT_OPTIONS
from tests.unit.manifests import operators
from tests.unit.manifests.command import (
    annotated,
    gated,
    inject,
    lint,
    load,
    muster,
    named,
    sidecar_of,
    trainer_of,
)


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
