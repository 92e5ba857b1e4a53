{{- with .Values.monitoring.podMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "muster.name" $ | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (include "muster.labels" $ | fromYaml) ($.Values.monitoring.labels | default dict) | toYaml | nindent 4 }}
spec:
  {{- if eq $.Values.kind "none" }}
  # No workload of its own, so every job in the cluster.
  namespaceSelector: {any: true}
  selector:
    matchExpressions:
      - {key: muster/group, operator: Exists}
  {{- else }}
  selector:
    matchLabels:
      muster/group: {{ include "muster.name" $ | quote }}
  {{- end }}
  # A waiting pod is Pending and not Ready. The operator drops only those that have finished.
  podMetricsEndpoints:
    - port: muster
      interval: {{ quote .interval }}
{{- end }}
{{- end }}
