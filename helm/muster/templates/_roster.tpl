{{/* How each kind names and numbers its pods. An operator tells a LeaderWorkerSet's pods their names and size. */}}
{{- define "muster.roster" -}}
{{- $peers := printf "%s-{rank}.%s" .name (include "muster.serviceName" .name) }}
{{- if eq .kind "JobSet" }}
  {{- $peers = printf "%s-workers-0-%s.%s" .name (eq .size 1 | ternary "0" (printf "{0..%d}" (sub .size 1))) .name }}
- {name: JOBSET_UID, {{ include "muster.fromField" "metadata.labels['jobset.sigs.k8s.io/jobset-uid']" }}}
- {name: JOBSET_ATTEMPT, {{ include "muster.fromField" "metadata.labels['jobset.sigs.k8s.io/restart-attempt']" }}}
{{- end }}
{{- if ne .kind "LeaderWorkerSet" }}
- {name: MUSTER_PEERS, value: {{ quote $peers }}}
- {name: MUSTER_SIZE, value: {{ quote .size }}}
- {name: MUSTER_BEYOND_ROSTER, value: pass}
{{- end }}
- {name: MUSTER_RANK, {{ include "muster.rank" .kind }}}
{{- if $label := get (dict "Job" "batch.kubernetes.io/controller-uid" "LeaderWorkerSet" "leaderworkerset.sigs.k8s.io/template-revision-hash") .kind }}
- {name: MUSTER_RUN_ID, {{ include "muster.fromField" (printf "metadata.labels['%s']" $label) }}}
{{- else if eq .kind "JobSet" }}
- {name: MUSTER_RUN_ID, value: "$(JOBSET_UID)-$(JOBSET_ATTEMPT)"}
{{- end }}
{{- end }}

{{- define "muster.rank" -}}
{{- $labels := dict "StatefulSet" "metadata.labels['apps.kubernetes.io/pod-index']" "LeaderWorkerSet" "metadata.labels['leaderworkerset.sigs.k8s.io/worker-index']" -}}
{{ include "muster.fromField" (get $labels . | default "metadata.annotations['batch.kubernetes.io/job-completion-index']") }}
{{- end }}

{{- define "muster.fromField" -}}
valueFrom: {fieldRef: {fieldPath: {{ quote . }}}}
{{- end }}
