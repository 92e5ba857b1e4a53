# Job (Indexed), JobSet, StatefulSet or LeaderWorkerSet. "none" renders nothing, for a chart that
# depends on this one only for its named templates.
kind: Job
# Pods in the group.
size: 2
# The workload's name. Default: the release's.
nameOverride: ""

muster:
  # Required: your build of the Muster image, as NAME:TAG.
  image: ""
  # For the containers that run it. Default: as Kubernetes chooses.
  imagePullPolicy: ""
  # init, exec, probe or none. Default: init, or exec where another value needs it.
  gate: ""
  # Seconds until the init and exec gates give up. 0 waits for ever. Default: 600, or 2400
  # under restarts or for a check in a Kueue queue.
  timeout: null
  # At the deadline: fail, or start the trainer anyway. Default: start where failing would spend
  # the workload's retries, else fail; always fail with restarts, checks, agree or strict preflight.
  onTimeout: ""
  # Wait in the trainer's image, which is thus pulled before the pod counts. Default: true.
  prePull: null
  # The sidecar's port. Default: 7411, or under hostNetwork one that depends on the workload's name.
  port: null
  # When a rank fails, stop every rank and start them all again, at most this many times. The
  # workload's own policy is set to agree. Default: no rank is stopped.
  restarts: null
  # Exit codes that end the job without a restart, such as [2, 64-78].
  fatalExitCodes: []
  # Seconds from SIGTERM to SIGKILL when an attempt is stopped. Default: the pod's
  # terminationGracePeriodSeconds, else 10.
  stopGrace: null
  # Watch the trainer, and name the cause of a crash or a hang. false leaves its command alone.
  # Default: it is watched if it has a command and no memory limit under 256Mi.
  diagnose: null
  # The group has stalled when no rank has made progress for this many seconds.
  stallAfter: null
  # Progress is a change to this file in the trainer's container. Default: progress is output.
  progressFile: ""
  # report (the default) stops nobody. restart counts a stall as a failure, and needs restarts.
  onStall: ""
  # What the built-in checks do: warn (the default), hold the group (strict), or nothing (off).
  preflight: ""
  # Shell commands, of one line each, that must succeed in the trainer's container.
  checks: []
  # Shell commands whose output must be the same on every rank.
  agree: []
  # Seconds that one of those may run. Default: 60.
  checkTimeout: null
  # Ports on which every rank should listen after the release.
  expectPorts: []
  # More variables for the sidecar, such as {name: MUSTER_REQUIRE, value: "tcp://store:9000"}.
  env: []
  # The sidecar's cpu and memory, each used as both request and limit. Default: follows the pod.
  resources: {}

# Any fields of a container: image, command, args, env, resources, volumeMounts and so on.
# Without an image, a one-line example runs in the Muster image.
trainer: {}

# A /dev/shm in memory for the trainer, unless it mounts its own. NCCL fails in the default 64 MiB.
shm:
  enabled: true
  # Default: the pod's memory limit, or else the node's memory.
  sizeLimit: ""

pod:
  labels: {}
  annotations: {}
  # Any fields of a pod's spec: volumes, nodeSelector, tolerations, imagePullSecrets and so on.
  spec:
    automountServiceAccountToken: false

workload:
  labels: {}
  annotations: {}
  # More fields of the workload's spec: a Job's backoffLimit (0 here unless you set one), a
  # StatefulSet's volumeClaimTemplates, a JobSet's failurePolicy, a LeaderWorkerSet's replicas and
  # leaderWorkerTemplate.restartPolicy.
  spec: {}

# Allows traffic within the group, DNS and scraping, and denies the rest.
networkPolicy:
  enabled: false
  # Who may reach the sidecar's port from outside the group.
  scrapeFrom:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # More rules, such as egress to your data.
  ingress: []
  egress: []

# The dashboard and the alerts cover every job, so enable them in one release only. With
# `kind: none`, the PodMonitor covers every job too.
monitoring:
  # For the PodMonitor and the PrometheusRule: what your Prometheus selects them by.
  labels: {}
  podMonitor:
    enabled: false
    interval: 15s
  dashboard:
    enabled: false
    # What Grafana's dashboard loader selects the ConfigMap by.
    labels:
      grafana_dashboard: "1"
  alerts:
    enabled: false
    # Seconds of waiting until MusterJobStuck fires. Keep it below muster.timeout.
    stuckAfter: 300

# Gates the jobs in every namespace that is labelled muster/inject: "true", and only reports what
# it would do where the label is audit. Enable it in one release, with `kind: none`.
injector:
  enabled: false
  # Options of `muster inject`, such as {timeout: 900}. A workload's annotations beat them.
  defaults: {}
  # The injector reads a namespace's LimitRanges, ResourceQuotas and NetworkPolicies. List here
  # any more that it should respect. One without a namespace stands for every namespace.
  assume: []
  # Never touched, beside kube-system, kube-public, kube-node-lease and the release's own.
  excludeNamespaces: []
  # More matchExpressions that a namespace must meet.
  namespaceExpressions: []
  # How long the API server waits until it admits a workload as it is.
  timeoutSeconds: 3
  certManager:
    # Such as {kind: ClusterIssuer, name: internal-ca}. Default: the chart makes a certificate.
    issuerRef: {}
  replicas: 2
  port: 8443
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  # Any fields of a pod's spec: nodeSelector, tolerations, imagePullSecrets and so on.
  podSpec: {}
