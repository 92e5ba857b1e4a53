{{- if (.Values.injector).enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "muster.injector.metadata" . | nindent 2 }}
{{- end }}
