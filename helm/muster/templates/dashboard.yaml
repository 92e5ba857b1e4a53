{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" (include "muster.name" $) | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (include "muster.labels" $ | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
data:
  muster.json: |
    {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
