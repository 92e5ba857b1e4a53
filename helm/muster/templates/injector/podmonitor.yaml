{{- if and (.Values.injector).enabled ((.Values.monitoring).podMonitor).enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "muster.injector.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "muster.injector.labels" . | fromYaml) (.Values.monitoring.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "muster.injector.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: https
      scheme: https
      interval: {{ quote .Values.monitoring.podMonitor.interval }}
      tlsConfig:
        serverName: {{ include "muster.injector.host" . | quote }}
        ca:
          secret: {name: {{ include "muster.injector.name" . | quote }}, key: ca.crt}
{{- end }}
