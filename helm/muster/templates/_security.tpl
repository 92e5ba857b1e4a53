{{/* No user or seccomp profile that the trainer has not picked: admission might refuse it. */}}

{{- define "muster.securityContext" -}}
{{- $own := (.trainer | default dict).securityContext | default dict }}
{{- $context := deepCopy (.spec.securityContext | default dict) }}
{{- range $key, $value := $own }}{{ $_ := set $context $key $value }}{{ end }}
{{- $hasUser := hasKey $context "runAsUser" -}}
securityContext:
  {{- if or .isOurImage $hasUser $context.runAsNonRoot }}
  runAsNonRoot: true
  {{- end }}
  {{- if and $hasUser (or (hasKey $own "runAsUser") (not $context.runAsUser)) }}
  runAsUser: {{ $context.runAsUser | default 65532 | int64 }}
  {{- end }}
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  {{- with $own.seccompProfile }}
  seccompProfile: {{ toJson . }}
  {{- end }}
{{- end }}
