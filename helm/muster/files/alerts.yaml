# Prometheus rules for every Muster job. A job is a (namespace, group), and an alert fires once
# for it, or for a node. `x{rank="0"} or on (...) x` uses the leader's series, or else the members'.
groups:
  - name: muster
    rules:
      - alert: MusterJobStuck
        expr: max by (namespace, group) (muster_waited_seconds and muster_released == 0) > 300
        labels:
          severity: warning
        annotations:
          summary: A job is stuck at its start barrier.
          description: >-
            Pods of {{ $labels.group }} have waited {{ $value | humanizeDuration }} to start.
            Run `muster status` in any of them to see who is missing and why.
          runbook: docs/troubleshooting.md#musterjobstuck

      # Without the leader, every released member must agree: one may have missed a goodbye.
      # Ranks that merely cannot be looked up are left to MusterDnsFailing.
      - alert: MusterPeerLost
        expr: |
          min by (namespace, group) (
            (
              muster_pods_lost{rank="0"}
              or on (namespace, group) (muster_pods_lost and muster_released == 1)
            )
            - ignoring (reason) muster_pods_absent{reason="dns_failure"}
          ) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A running job has lost a pod.
          description: >-
            At least {{ $value }} of the pods of {{ $labels.group }} vanished without shutting down.
            The others may be hanging in a collective.
          runbook: docs/troubleshooting.md#musterpeerlost

      # Under --restarts the others then wait at the gate, which is MusterJobStuck.
      - alert: MusterPodNotReplaced
        expr: max by (namespace, group) (muster_pods_gone and muster_released == 1) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A running job's pod was shut down, and no other has taken its place.
          description: >-
            {{ $value }} of the pods of {{ $labels.group }} left 5 minutes ago without finishing.
            The replacement may be Pending, and the others may be hanging in a collective.
          runbook: docs/troubleshooting.md#musterpodnotreplaced

      # Every pod has the group's count, so it carries on when the leader is replaced.
      - alert: MusterRestartLoop
        expr: |
          max by (namespace, group) (muster_failures_total)
          - min_over_time(max by (namespace, group) (muster_failures_total)[30m:1m]) >= 3
        labels:
          severity: warning
        annotations:
          summary: A job keeps failing and starting again.
          description: >-
            {{ $labels.group }} has failed {{ $value }} times in 30 minutes.
            `muster status` in any of its pods names who failed first each time.
          runbook: docs/troubleshooting.md#musterrestartloop

      # The sidecar has already waited before it reports a stall, so this fires at once. The cause is left
      # out of the labels, because it can change during one stall.
      - alert: MusterJobStalled
        expr: max by (namespace, group) (muster_job_stalled_seconds)
        labels:
          severity: warning
        annotations:
          summary: A running job has stopped making progress.
          description: >-
            No rank of {{ $labels.group }} has made progress for {{ $value | humanizeDuration }}.
            Run `muster status --stacks` in any of its pods to see where each rank is.
          runbook: docs/troubleshooting.md#musterjobstalled

      # A long checkpoint or evaluation on one rank looks the same, so this waits longer.
      - alert: MusterRanksWait
        expr: |
          max by (namespace, group) (muster_job_waiting_seconds{kind!="alone"}) > 900
          unless on (namespace, group) muster_job_stalled_seconds
        labels:
          severity: warning
        annotations:
          summary: A job's ranks wait for one that is slow or busy with something else.
          description: >-
            Ranks of {{ $labels.group }} have been waiting for {{ $value | humanizeDuration }}.
            `muster status` in any of its pods says for whom.
          runbook: docs/troubleshooting.md#musterrankswait

      # `run` and `attempt` tell failures apart. So one that two leaders list counts once, and
      # those of a job that is recreated under the same name add up. A job lists its failures for
      # as long as it runs, so those that it listed a day ago are left out.
      - alert: MusterNodeFailing
        expr: |
          count by (peer_node) (
            group by (namespace, group, run, attempt, peer_node) (
              max_over_time(
                muster_failure_info{peer_node!="", cause!="eviction", doubtful="false"}[1d]
              )
            )
            unless on (namespace, group, run, attempt) muster_failure_info offset 1d
          ) >= 3
        labels:
          severity: warning
        annotations:
          summary: Failures keep beginning on one node.
          description: >-
            A pod on node {{ $labels.peer_node }} has failed first {{ $value }} times in a day.
            Check that node, and cordon it if other nodes run the same jobs without failing.
          runbook: docs/troubleshooting.md#musternodefailing

      # Every pod is asked, because one that cannot look up the leader does not hear from it.
      - alert: MusterDnsFailing
        expr: max by (namespace, group) (muster_pods_absent{reason="dns_failure"}) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: DNS does not answer a job's pods.
          description: >-
            Lookups from pods of {{ $labels.group }} time out or fail.
            This is not a missing record: check cluster DNS and the NetworkPolicy.
          runbook: docs/troubleshooting.md#musterdnsfailing
