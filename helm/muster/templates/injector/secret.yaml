{{- if and (.Values.injector).enabled (not ((.Values.injector).certManager).issuerRef) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "muster.injector.metadata" . | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- include "muster.injector.tls" . | nindent 2 }}
{{- end }}
