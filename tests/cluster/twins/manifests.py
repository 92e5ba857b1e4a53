"""The job of a twin run in each kind of workload, as a user would write it without Muster."""

from pathlib import Path

from tests.cluster.workloads import RESTRICTED, TRAINER_IMAGE

SCHEDULER = "twin-runs"
GROUP_LABEL = "twin"
SAVE_SECONDS = 25  # longer than a Job takes to start a replacement
_TRAINER = (Path(__file__).parent / "trainer.py").read_text()
RANK_LABELS = {
    "job": "batch.kubernetes.io/job-completion-index",
    "statefulset": "apps.kubernetes.io/pod-index",
    "jobset": "batch.kubernetes.io/job-completion-index",
    "leaderworkerset": "leaderworkerset.sigs.k8s.io/worker-index",
}
_LEADERS = {"jobset": "{name}-all-0-0.{name}"}


def manifests(kind, name, size, collective_timeout, backoff_limit):
    template = _template(kind, name, size, collective_timeout)
    selector = template["metadata"]["labels"]
    headless = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": selector}
    service = _object("v1", "Service", name, headless)
    job = {"completionMode": "Indexed", "completions": size, "parallelism": size}
    match kind:
        case "job":
            template["spec"] |= {"restartPolicy": "Never", "subdomain": name}
            job["backoffLimit"] = backoff_limit
            return [service, _object("batch/v1", "Job", name, job | {"template": template})]
        case "statefulset":
            spec = {"replicas": size, "serviceName": name, "podManagementPolicy": "Parallel"}
            spec |= {"selector": {"matchLabels": selector}, "template": template}
            return [service, _object("apps/v1", "StatefulSet", name, spec)]
        case "jobset":
            template["spec"]["restartPolicy"] = "Never"
            job |= {"backoffLimit": 0, "template": template}
            jobs = [{"name": "all", "template": {"spec": job}}]
            spec = {"failurePolicy": {"maxRestarts": 5}, "replicatedJobs": jobs}
            return [_object("jobset.x-k8s.io/v1alpha2", "JobSet", name, spec)]
        case "leaderworkerset":
            spec = {"leaderWorkerTemplate": {"size": size, "workerTemplate": template}}
            return [_object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name, spec)]
    raise ValueError(kind)


def _object(version, kind, name, spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _template(kind, name, size, collective_timeout):
    values = {
        "MASTER_ADDR": _LEADERS.get(kind, "{name}-0.{name}").format(name=name),
        "TRAINER_SIZE": size,
        "SAVE_SECONDS": SAVE_SECONDS,
        "COLLECTIVE_TIMEOUT": collective_timeout,
    }
    rank = {"fieldRef": {"fieldPath": f"metadata.labels['{RANK_LABELS[kind]}']"}}
    trainer = {
        "name": "trainer",
        "image": TRAINER_IMAGE,
        "command": ["python3", "-c", _TRAINER],
        "env": [
            {"name": "TRAINER_RANK", "valueFrom": rank},
            *({"name": key, "value": str(value)} for key, value in values.items()),
        ],
        "resources": {"requests": {"cpu": "20m"}, "limits": {"memory": "96Mi"}},
        "securityContext": RESTRICTED,
    }
    # The default of 300 s would only make the runs longer.
    tolerations = [
        {"key": f"node.kubernetes.io/{state}", "effect": "NoExecute", "tolerationSeconds": 10}
        for state in ("unreachable", "not-ready")
    ]
    spec = {
        "schedulerName": SCHEDULER,
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": SAVE_SECONDS + 15,
        "tolerations": [each | {"operator": "Exists"} for each in tolerations],
        "containers": [trainer],
    }
    return {"metadata": {"labels": {GROUP_LABEL: name}}, "spec": spec}
