{{- with .Values.monitoring.alerts }}
{{- if .enabled }}
{{- $threshold := printf "muster_released == 0) > %d" (int64 .stuckAfter) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "muster.name" $ | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (include "muster.labels" $ | fromYaml) ($.Values.monitoring.labels | default dict) | toYaml | nindent 4 }}
spec:
  {{- $.Files.Get "files/alerts.yaml" | replace "muster_released == 0) > 300" $threshold | nindent 2 }}
{{- end }}
{{- end }}
