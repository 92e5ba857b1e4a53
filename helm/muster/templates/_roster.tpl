{{/* How each kind names and numbers its pods. */}}

{{- define "muster.roster" -}}
{{- if eq .kind "LeaderWorkerSet" }}
{{- /* The operator tells every container the leader's name and the size. */}}
- {name: MUSTER_RANK, {{ include "muster.rank" .kind }}}
- {name: MUSTER_RUN_ID, {{ include "muster.fromField" "metadata.labels['leaderworkerset.sigs.k8s.io/template-revision-hash']" }}}
{{- else }}
  {{- $peers := printf "%s-{rank}.%s" .name (include "muster.serviceName" .name) }}
  {{- if eq .kind "JobSet" }}
    {{- $peers = printf "%s-workers-0-%s.%s" .name (eq .size 1 | ternary "0" (printf "{0..%d}" (sub .size 1))) .name }}
- {name: JOBSET_UID, {{ include "muster.fromField" "metadata.labels['jobset.sigs.k8s.io/jobset-uid']" }}}
- {name: JOBSET_ATTEMPT, {{ include "muster.fromField" "metadata.labels['jobset.sigs.k8s.io/restart-attempt']" }}}
  {{- end }}
- {name: MUSTER_PEERS, value: {{ quote $peers }}}
- {name: MUSTER_SIZE, value: {{ quote .size }}}
- {name: MUSTER_BEYOND_ROSTER, value: pass}
- {name: MUSTER_RANK, {{ include "muster.rank" .kind }}}
  {{- if eq .kind "Job" }}
- {name: MUSTER_RUN_ID, {{ include "muster.fromField" "metadata.labels['batch.kubernetes.io/controller-uid']" }}}
  {{- else if eq .kind "JobSet" }}
- {name: MUSTER_RUN_ID, value: "$(JOBSET_UID)-$(JOBSET_ATTEMPT)"}
  {{- end }}
{{- end }}
{{- end }}

{{- define "muster.rank" -}}
{{- $paths := dict
  "Job" "metadata.annotations['batch.kubernetes.io/job-completion-index']"
  "JobSet" "metadata.annotations['batch.kubernetes.io/job-completion-index']"
  "StatefulSet" "metadata.labels['apps.kubernetes.io/pod-index']"
  "LeaderWorkerSet" "metadata.labels['leaderworkerset.sigs.k8s.io/worker-index']" -}}
{{ include "muster.fromField" (get $paths .) }}
{{- end }}

{{- define "muster.fromField" -}}
valueFrom: {fieldRef: {fieldPath: {{ quote . }}}}
{{- end }}
