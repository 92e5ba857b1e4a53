{{- if (.Values.injector).enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "muster.injector.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "muster.injector.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
{{- end }}
