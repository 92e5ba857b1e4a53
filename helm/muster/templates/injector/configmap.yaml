{{- if (.Values.injector).enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "muster.injector.metadata" . | nindent 2 }}
data:
  assume.json: {{ dict "apiVersion" "v1" "kind" "List" "items" (.Values.injector.assume | default list) | toJson | quote }}
{{- end }}
