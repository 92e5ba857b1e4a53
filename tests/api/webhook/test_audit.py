"""Under `muster/inject: audit` the injector says what it would do, and does none of it."""

from copy import deepcopy

import pytest

from tests.api.webhook.workloads import for_every_kind, is_gated, load, one_pod, stored_by
from tests.unit.manifests.command import pod_spec

AUDIT = {"muster/inject": "audit"}


def rise(before, after):
    return {key: n - before.get(key, 0) for key, n in after.items() if n != before.get(key, 0)}


@for_every_kind
def test_it_says_what_a_real_review_says_and_changes_nothing(injector, api, manifest):
    audited = deepcopy(manifest)
    audited["metadata"]["labels"] = AUDIT

    admitted = injector.admit(audited, path="/audit")

    assert admitted.manifest == audited
    assert {method for method, *_ in api.requests} <= {"GET"}
    assert "nothing was changed" in admitted.warnings
    assert ": gated " in admitted.warnings


@pytest.mark.parametrize(
    ("metadata", "path"),
    [({}, "/audit"), ({"labels": AUDIT}, "/inject"), ({"annotations": AUDIT}, "/inject")],
)
def test_it_is_told_in_a_warning_the_log_and_a_metric(injector, api, metadata, path):
    job, before, logged = load("job", **metadata), injector.counts(), len(injector.log)

    admitted = injector.admit(job, path=path)

    assert (admitted.manifest, api.services) == (job, {})
    assert "Job/train: gated 4 pods" in admitted.warnings
    assert admitted.warnings.splitlines()[0].removeprefix("muster: ") in injector.log[logged:]
    assert rise(before, injector.counts()) == {"audited launcher gated": 1}


def test_it_also_says_what_would_be_left_alone(injector):
    before = injector.counts()

    admitted = injector.admit(one_pod(), path="/audit")

    assert "one pod has no peers" in admitted.warnings
    assert rise(before, injector.counts()) == {"audited  not_a_group": 1}


def test_a_workloads_own_label_beats_its_namespaces(injector):
    job = load("job", labels={"muster/inject": "true"})

    assert is_gated(injector.admit(job, path="/audit").manifest)


def test_changing_a_workloads_label_to_audit_takes_its_gate_out(injector):
    stored = stored_by(injector, load("leaderworkerset"))
    update = deepcopy(stored)
    update["metadata"]["labels"] = AUDIT

    admitted = injector.admit(update, stored, path="/audit")

    assert "Muster was taken out" in admitted.warnings
    assert pod_spec(admitted.manifest) == pod_spec(load("leaderworkerset"))
