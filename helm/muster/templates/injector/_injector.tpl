{{- define "muster.injector.name" -}}
{{ include "muster.name" . | trunc 54 | trimSuffix "-" }}-injector
{{- end }}

{{/* For what has no namespace, so that releases of one name in two namespaces do not collide. */}}
{{- define "muster.injector.clusterName" -}}
{{ include "muster.injector.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "muster.injector.host" -}}
{{ include "muster.injector.clusterName" . }}.svc
{{- end }}

{{/* Without muster/group, by which sidecars are found. */}}
{{- define "muster.injector.selector" -}}
app.kubernetes.io/name: muster-injector
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "muster.injector.labels" -}}
{{ include "muster.injector.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end }}

{{- define "muster.injector.metadata" -}}
name: {{ include "muster.injector.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "muster.injector.labels" . | nindent 2 }}
{{- end }}

{{/* The Secret's data: what is installed, else new. Kept, since three templates must agree. */}}
{{- define "muster.injector.tls" -}}
{{- if not .Values.injector.madeTls }}
  {{- $data := (lookup "v1" "Secret" .Release.Namespace (include "muster.injector.name" .)).data }}
  {{- if not (get ($data | default dict) "ca.crt") }}
    {{- $host := include "muster.injector.host" . }}
    {{- $ca := genCA "muster-injector-ca" 3650 }}
    {{- $own := genSignedCert "muster-injector" nil (list $host) 3650 $ca }}
    {{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
  {{- end }}
  {{- $_ := set .Values.injector "madeTls" $data }}
{{- end }}
{{- toYaml .Values.injector.madeTls }}
{{- end }}

{{/* injector.defaults as flags. The kubelet would expand $(NAME) in them. */}}
{{- define "muster.injector.defaults" -}}
{{- range $name, $given := .Values.injector.defaults }}
  {{- range $value := ternary $given (list $given) (kindIs "slice" $given) }}
    {{- if not (has $name (list "leader-first" "diagnose")) }}
- {{ printf "--%s=%s" $name (ternary $value (toJson $value) (kindIs "string" $value)) | replace "$" "$$" | quote }}
    {{- else if eq (toString $value) "true" }}
- --{{ $name }}
    {{- else if eq $name "diagnose" }}
- --no-diagnose
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
