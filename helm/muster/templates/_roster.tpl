{{/* How each kind names and numbers its pods. */}}

{{- define "muster.roster" -}}
{{- $peers := printf "%s-{rank}.%s" .name (include "muster.serviceName" .name) }}
{{- if eq .kind "LeaderWorkerSet" }}
{{- $peers = include "muster.leaderHost" . }}
{{- if gt .size 1 }}
  {{- $workers := eq .size 2 | ternary "1" (printf "{1..%d}" (sub .size 1)) }}
  {{- $peers = printf "%s,%s-$(GROUP_INDEX)-%s.%s" $peers .name $workers .name }}
{{- end }}
- {{ include "muster.groupIndex" . }}
{{- end }}
- {name: MUSTER_PEERS, value: {{ quote $peers }}}
- {name: MUSTER_SIZE, value: {{ quote .size }}}
- {name: MUSTER_RANK, {{ include "muster.rank" .kind }}}
{{- if eq .kind "Job" }}
- {name: MUSTER_RUN_ID, {{ include "muster.fromField" "metadata.labels['batch.kubernetes.io/controller-uid']" }}}
{{- end }}
{{- end }}

{{- define "muster.leaderHost" -}}
{{- if eq .kind "LeaderWorkerSet" -}}
{{ .name }}-$(GROUP_INDEX).{{ .name }}
{{- else -}}
{{ .name }}-0.{{ include "muster.serviceName" .name }}
{{- end }}
{{- end }}

{{- define "muster.groupIndex" -}}
{name: GROUP_INDEX, {{ include "muster.fromField" "metadata.labels['leaderworkerset.sigs.k8s.io/group-index']" }}}
{{- end }}

{{- define "muster.rank" -}}
{{- $paths := dict
  "Job" "metadata.annotations['batch.kubernetes.io/job-completion-index']"
  "StatefulSet" "metadata.labels['apps.kubernetes.io/pod-index']"
  "LeaderWorkerSet" "metadata.labels['leaderworkerset.sigs.k8s.io/worker-index']" -}}
{{ include "muster.fromField" (get $paths .) }}
{{- end }}

{{- define "muster.fromField" -}}
valueFrom: {fieldRef: {fieldPath: {{ quote . }}}}
{{- end }}
