"""The pods and Services that each kind's operator makes from a workload, and a pod's variables."""

import copy
import re

LWS = "leaderworkerset.sigs.k8s.io/"
JOBSET = "jobset.sigs.k8s.io/"
BATCH = "batch.kubernetes.io/"
KUBEFLOW = "training.kubeflow.org/"


def leaderworkerset(workload, group=0, revision="first"):
    name, spec = workload["metadata"]["name"], workload["spec"]
    templates, leader = spec["leaderWorkerTemplate"], f"{name}-{group}"
    is_unique = spec.get("networkConfig", {}).get("subdomainPolicy") == "UniquePerReplica"
    subdomain = leader if is_unique else name
    namespace = workload["metadata"].get("namespace", "team")
    pods = []
    for index in range(templates["size"]):
        template = (index == 0 and templates.get("leaderTemplate")) or templates["workerTemplate"]
        labels = {"name": name, "group-index": str(group), "worker-index": str(index)}
        labels["template-revision-hash"] = revision
        pod = _pod(template, f"{leader}-{index}" if index else leader, _prefixed(LWS, labels))
        pod["spec"] |= {"hostname": pod["metadata"]["name"], "subdomain": subdomain}
        variables = {
            "LWS_LEADER_ADDRESS": f"{leader}.{subdomain}.{namespace}",
            "LWS_GROUP_SIZE": templates["size"],
            "LWS_WORKER_INDEX": index,
        }
        _give(pod["spec"]["initContainers"] + pod["spec"]["containers"], variables)
        pods.append(pod)
    return pods, [_service(subdomain, {LWS + "name": name}, publishNotReadyAddresses=True)]


def pytorchjob(workload):
    """Each pod has a Service that lists it only while Ready. Init containers get no variables."""
    name, replicas = workload["metadata"]["name"], workload["spec"]["pytorchReplicaSpecs"]
    size = sum(each["replicas"] for each in replicas.values())
    master = f"{name}-master-0"
    pods, services = [], []
    for kind, replica in sorted(replicas.items()):
        for index in range(replica["replicas"]):
            own = {"job-name": name, "replica-type": kind.lower(), "replica-index": str(index)}
            labels = _prefixed(KUBEFLOW, own)
            pod = _pod(replica["template"], f"{name}-{kind.lower()}-{index}", labels)
            pod["spec"]["restartPolicy"] = replica["restartPolicy"]
            variables = {"MASTER_ADDR": master, "MASTER_PORT": 23456, "PET_NNODES": size}
            _give(pod["spec"]["containers"], variables | {"PET_NODE_RANK": len(pods)})
            if kind == "Worker" and "Master" in replicas:
                trainer = pod["spec"]["containers"][0]
                wait = ["sh", "-c", f"until getent hosts {master}; do sleep 2; done"]
                pod["spec"]["initContainers"].append(
                    {"name": "init-pytorch", "image": trainer["image"], "command": wait}
                    | {"securityContext": trainer.get("securityContext")}
                )
            pods.append(pod)
            services.append(_service(pod["metadata"]["name"], labels))
    return pods, services


def replicas(workload, key, types):
    """The pods of any Kubeflow v1 kind, without the variables that only their trainers get."""
    name = workload["metadata"]["name"]
    return [
        _pod(
            workload["spec"][key][kind]["template"],
            f"{name}-{kind.lower()}-{index}",
            _prefixed(KUBEFLOW, {"job-name": name, "replica-index": str(index)}),
        )
        for kind in types
        for index in range(workload["spec"][key][kind].get("replicas", 1))
    ]


def mpijob(workload):
    """Its Service lists only Ready pods."""
    name, specs, pods = workload["metadata"]["name"], workload["spec"]["mpiReplicaSpecs"], []
    workers = [f"worker-{index}" for index in range(specs["Worker"]["replicas"])]
    for each in ["launcher", *workers]:
        role = each.partition("-")[0]
        labels = {KUBEFLOW + "job-name": name, "role": role}
        pod = _pod(specs[role.title()]["template"], f"{name}-{each}", labels)
        pod["spec"] |= {"hostname": f"{name}-{each}", "subdomain": name, "restartPolicy": "Never"}
        pods.append(pod)
    return pods, [_service(name, {KUBEFLOW + "job-name": name})]


def volcano(workload):
    name, pods = workload["metadata"]["name"], []
    for task in workload["spec"]["tasks"]:
        for index in range(task["replicas"]):
            own = f"{name}-{task['name']}-{index}"
            pod = _pod(task["template"], own, {"volcano.sh/job-name": name})
            pod["spec"] |= {"hostname": own, "subdomain": name}
            pods.append(pod)
    return pods


def jobset(workload, attempt=0):
    """Its Jobs, rather than pods."""
    name = workload["metadata"]["name"]
    own = {"jobset-name": name, "jobset-uid": "set-uid", "restart-attempt": str(attempt)}
    subdomain = workload["spec"].get("network", {}).get("subdomain", name)
    jobs = []
    for replicated in workload["spec"]["replicatedJobs"]:
        for index in range(replicated.get("replicas", 1)):
            spec = {"completionMode": "Indexed", "completions": 1}
            spec |= copy.deepcopy(replicated["template"]["spec"])
            metadata = spec["template"].setdefault("metadata", {})
            metadata["labels"] = metadata.get("labels", {}) | _prefixed(JOBSET, own)
            spec["template"]["spec"]["subdomain"] = subdomain
            metadata = {"name": f"{name}-{replicated['name']}-{index}"}
            jobs.append(
                {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
            )
    selector = {JOBSET + "jobset-name": name}
    return jobs, [_service(subdomain, selector, publishNotReadyAddresses=True)]


def trainjob(runtime, name, nodes):
    """The JobSet that Kubeflow Trainer makes for a TrainJob."""
    spec, policy = copy.deepcopy(runtime["spec"]["template"]["spec"]), runtime["spec"]["mlPolicy"]
    node = spec["replicatedJobs"][-1]["template"]["spec"]
    node |= {"completions": nodes, "parallelism": nodes}
    if "torch" in policy:
        targets = policy["torch"].get("envInjection", {}).get("targets", [])
        told = ["node", *(each for target in targets for each in target["containerNames"])]
        pod = node["template"]["spec"]
        containers = [c for c in pod["initContainers"] + pod["containers"] if c["name"] in told]
        master = {"PET_MASTER_ADDR": f"{name}-node-0-0.{name}", "PET_MASTER_PORT": 29500}
        _give(containers, {"PET_NNODES": nodes, **master})
        for container in containers:
            index = {"fieldPath": f"metadata.annotations['{BATCH}job-completion-index']"}
            container["env"].append({"name": "PET_NODE_RANK", "valueFrom": {"fieldRef": index}})
    return {"kind": "JobSet", "metadata": {"name": name}, "spec": spec}


def job(workload):
    name, pods = workload["metadata"]["name"], []
    for index in range(workload["spec"]["completions"]):
        labels = _prefixed(BATCH, {"job-name": name, "controller-uid": f"{name}-uid"})
        pod = _pod(workload["spec"]["template"], f"{name}-{index}-abcde", labels)
        pod["metadata"]["annotations"] = {BATCH + "job-completion-index": str(index)}
        pod["spec"]["hostname"] = f"{name}-{index}"
        _give(
            pod["spec"]["initContainers"] + pod["spec"]["containers"],
            {"JOB_COMPLETION_INDEX": index},
        )
        pods.append(pod)
    return pods


def statefulset(workload):
    name, spec, pods = workload["metadata"]["name"], workload["spec"], []
    first = spec.get("ordinals", {}).get("start", 0)
    for n in range(first, first + spec["replicas"]):
        pod = _pod(spec["template"], f"{name}-{n}", {"apps.kubernetes.io/pod-index": str(n)})
        pod["spec"] |= {"hostname": f"{name}-{n}", "subdomain": spec["serviceName"]}
        pods.append(pod)
    return pods


def variables(pod, container):
    """A container's environment, as the kubelet resolves it."""
    metadata = pod["metadata"]
    fields = {"metadata.name": metadata["name"], "metadata.uid": "uid", "spec.nodeName": "node"}
    for part in ("labels", "annotations"):
        fields |= {f"metadata.{part}['{k}']": v for k, v in metadata.get(part, {}).items()}
    found = {}
    for entry in container["env"]:
        if "valueFrom" in entry:
            value = fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
        else:
            value = re.sub(
                r"\$\$|\$\((\w+)\)", lambda m: found[m[1]] if m[1] else "$", entry["value"]
            )
        found[entry["name"]] = value
    return found


def _pod(template, name, labels):
    pod = {"apiVersion": "v1", "kind": "Pod", **copy.deepcopy(template)}
    metadata = pod.setdefault("metadata", {})
    metadata |= {"name": name, "labels": metadata.get("labels", {}) | labels}
    return pod


def _service(name, selector, **spec):
    spec |= {"clusterIP": "None", "selector": selector}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def _give(containers, values):
    for container in containers:
        given = [{"name": name, "value": str(value)} for name, value in values.items()]
        container["env"] = given + container.get("env", [])


def _prefixed(prefix, labels):
    return {prefix + key: value for key, value in labels.items()}
