{{- if (.Values.injector).enabled }}
{{- if ne .Values.kind "none" }}
  {{- fail "injector.enabled: a release is either the injector or a job; also set kind=none" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "muster.injector.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.injector.replicas }}
  selector:
    matchLabels:
      {{- include "muster.injector.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "muster.injector.labels" . | nindent 8 }}
      annotations:
        checksum/assume: {{ toJson .Values.injector.assume | sha256sum | quote }}
        {{- if not (.Values.injector.certManager).issuerRef }}
        checksum/ca: {{ get (include "muster.injector.tls" . | fromYaml) "ca.crt" | sha256sum | quote }}
        {{- end }}
    spec:
      {{- mergeOverwrite (include "muster.injector.pod" . | fromYaml) (.Values.injector.podSpec | default dict) | toYaml | nindent 6 }}
{{- end }}
