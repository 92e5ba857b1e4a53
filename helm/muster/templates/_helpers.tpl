{{/* The workload's name, which is also the value of its pods' muster/group label. */}}
{{- define "muster.name" -}}
{{- .Values.nameOverride | default .Release.Name -}}
{{- end }}

{{- define "muster.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
muster/group: {{ include "muster.name" . | quote }}
{{- end }}

{{- define "muster.workloadMetadata" -}}
name: {{ include "muster.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{ merge (include "muster.labels" . | fromYaml) (.Values.workload.labels | default dict) | toJson }}
{{ with .Values.workload.annotations }}annotations: {{ toJson . }}{{ end }}
{{- end }}

{{/* Takes (list SPEC FIELD...), and gives the spec if it has none of the fields that the chart sets. */}}
{{- define "muster.workloadSpec" -}}
{{- range $field := rest . }}
  {{- if hasKey (first $ | default dict) $field }}{{ fail (printf "workload.spec.%s: the chart sets this from size, pod and trainer; remove it" $field) }}{{ end }}
{{- end }}
{{- with first . }}{{ toYaml . }}{{ end }}
{{- end }}
