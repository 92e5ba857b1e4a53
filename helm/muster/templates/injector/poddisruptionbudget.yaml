{{- if (.Values.injector).enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "muster.injector.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "muster.injector.selector" . | nindent 6 }}
{{- end }}
