{{/* What sidecar/manifests/patch/ adds to a pod. Each template takes the group that muster.podTemplate makes. */}}

{{- define "muster.sidecar" -}}
{{- $port := int .muster.port }}
{{- $hasWaiter := has .muster.gate (list "init" "exec") -}}
name: muster
{{ include "muster.image" .muster }}
restartPolicy: Always
args: [serve]
ports: [{name: muster, containerPort: {{ $port }}}]
{{- if $hasWaiter }}
# The text of its warnings becomes Events. It is never given up on, so it restarts nothing.
livenessProbe: {httpGet: {path: /v1/events, port: {{ $port }}}, initialDelaySeconds: 10, periodSeconds: 5, timeoutSeconds: 30, failureThreshold: 31536000}
{{- else if eq .muster.gate "probe" }}
startupProbe: {httpGet: {path: "/ready?wait=5", port: {{ $port }}}, periodSeconds: 1, timeoutSeconds: 8, failureThreshold: 31536000}
{{- end }}
lifecycle:
  preStop: {exec: {command: [touch, /run/muster/leaving]}}
  {{- if or .muster.pulls .muster.wraps }}
  postStart: {exec: {command: [/opt/muster/provide]}}
  {{- end }}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts: {{ include "muster.mounts" (dict "hasRuntime" (or .muster.pulls .muster.wraps)) }}
{{ include "muster.securityContext" (merge (dict "isOurImage" true) .) }}
{{ include "muster.followingResources" (merge (dict "isSidecar" true) .) }}
env:
  {{- include "muster.roster" . | nindent 2 }}
  - {name: MUSTER_STATE_DIR, value: /run/muster}
  {{- if $hasWaiter }}
  - {name: MUSTER_NEEDS_WAITER, value: "true"}
  - {name: MUSTER_EXPLAIN_AFTER, value: "30"}
  {{- end }}
  {{- with .muster.accelerators }}
  - {name: MUSTER_ACCELERATORS, value: {{ quote . }}}
  {{- end }}
  - {name: MUSTER_POD_UID, {{ include "muster.fromField" "metadata.uid" }}}
  - {name: MUSTER_NODE_NAME, {{ include "muster.fromField" "spec.nodeName" }}}
  {{- include "muster.optionVariables" .muster | nindent 2 }}
{{- end }}

{{/* In the trainer's image, which is thus pulled before the pod counts. */}}
{{- define "muster.waiter" -}}
name: muster-wait
{{- if .muster.pulls }}
{{ include "muster.image" .trainer }}
command: {{ prepend .flags "/run/muster/wait" | toJson }}
workingDir: /
{{- else }}
{{ include "muster.image" .muster }}
args: {{ concat (list "wait" "--state-dir" "/run/muster") .flags | toJson }}
{{- end }}
volumeMounts: {{ include "muster.mounts" (dict "hasRuntime" .muster.pulls "readOnly" true) }}
{{ include "muster.securityContext" (merge (dict "isOurImage" (not .muster.pulls)) .) }}
{{ include "muster.followingResources" . }}
{{- end }}

{{/* Edits a container. Takes (list CONTAINER FLAGS ANSWERS), where ANSWERS keeps its livenessProbe passing while it is held. */}}
{{- define "muster.wrap" -}}
{{- $trainer := first . }}
{{- $flags := index . 1 }}
{{- with $probe := and (last .) $trainer.livenessProbe }}
  {{- with .exec }}
    {{- $_ := set . "command" (concat (list "/run/muster/wait" "--probe" "--") .command) }}
    {{- $_ := set $probe "timeoutSeconds" (add ($probe.timeoutSeconds | default 1) 2) }}
  {{- end }}
  {{- $handler := .httpGet | default .tcpSocket | default dict }}
  {{- $port := int $handler.port }}
  {{- range $trainer.ports }}{{ if eq (.name | default "") (toString $handler.port) }}{{ $port = int .containerPort }}{{ end }}{{ end }}
  {{- if and $port (not $handler.host) (ne (toString $handler.scheme) "HTTPS") }}
    {{- $path := empty .httpGet | ternary "" (print "/" ($handler.path | default "" | trimPrefix "/")) }}
    {{- $flags = concat $flags (list "--answer-probe" (print $port $path | replace "$" "$$")) }}
  {{- end }}
{{- end }}
{{- $_ := set $trainer "command" (concat (list "/run/muster/wait") $flags (list "--") $trainer.command) }}
{{- $mounts := include "muster.mounts" (dict "hasRuntime" true "readOnly" true) | fromJsonArray }}
{{- $_ := set $trainer "volumeMounts" (concat ($trainer.volumeMounts | default list) $mounts) }}
{{- with $trainer.terminationMessagePath }}
  {{- $_ := set $trainer "env" (append ($trainer.env | default list) (dict "name" "MUSTER_TERMINATION_LOG" "value" .)) }}
{{- end }}
{{- end }}

{{/* As JSON. Takes a dict of hasRuntime and, optionally, readOnly. */}}
{{- define "muster.mounts" -}}
{{- $state := merge (dict "name" "muster-state" "mountPath" "/run/muster") (pick . "readOnly") }}
{{- $runtime := merge (dict "name" "muster-runtime" "mountPath" "/run/muster-runtime") (pick . "readOnly") }}
{{- .hasRuntime | ternary (list $state $runtime) (list $state) | toJson }}
{{- end }}

{{/* Takes a container, or the `muster` values. */}}
{{- define "muster.image" -}}
{{ pick . "image" (empty .imagePullPolicy | ternary "image" "imagePullPolicy") | toYaml }}
{{- end }}

{{/* No user or seccomp profile that the trainer has not picked, since admission might refuse it. */}}
{{- define "muster.securityContext" -}}
{{- $own := .trainer.securityContext | default dict }}
{{- $context := mergeOverwrite (deepCopy (.spec.securityContext | default dict)) $own }}
{{- $hasUser := hasKey $context "runAsUser" }}
{{- $ours := fromYaml "{readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}" }}
{{- if or .isOurImage $hasUser $context.runAsNonRoot }}{{ $_ := set $ours "runAsNonRoot" true }}{{ end }}
{{- if and $hasUser (or (hasKey $own "runAsUser") (not $context.runAsUser)) }}{{ $_ := set $ours "runAsUser" ($context.runAsUser | default 65532 | int64) }}{{ end -}}
securityContext: {{ merge $ours (pick $own "seccompProfile") | toJson }}
{{- end }}
