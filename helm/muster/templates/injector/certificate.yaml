{{- if and (.Values.injector).enabled ((.Values.injector).certManager).issuerRef }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "muster.injector.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "muster.injector.name" . | quote }}
  dnsNames: [{{ include "muster.injector.host" . | quote }}]
  issuerRef: {{ toJson .Values.injector.certManager.issuerRef }}
{{- end }}
