{{/* The containers that Muster adds. sidecar/manifests/patch/containers.py makes the same. */}}

{{- define "muster.sidecar" -}}
{{- $port := int .muster.port }}
{{- $reportsFailures := or (include "muster.hasRestarts" .muster) .muster.diagnose .muster.stallAfter -}}
name: muster
{{ include "muster.image" . }}
restartPolicy: Always
args: [serve]
ports:
  - {name: muster, containerPort: {{ $port }}}
{{- if eq .muster.gate "probe" }}
startupProbe:
  httpGet: {path: "/ready?wait=5", port: {{ $port }}}
  periodSeconds: 1
  timeoutSeconds: 8
  failureThreshold: 31536000
{{- else if ne .muster.gate "none" }}
{{- /* Its output becomes an Event. It is never given up on, so it restarts nothing. */}}
livenessProbe:
  exec: {command: [python3, -IS, /opt/muster/muster-wait.py, --explain, --state-dir, /run/muster]}
  initialDelaySeconds: {{ empty $reportsFailures | ternary 30 0 }}
  periodSeconds: {{ empty $reportsFailures | ternary 15 5 }}
  timeoutSeconds: 10
  failureThreshold: 31536000
{{- end }}
lifecycle:
  preStop:
    exec: {command: [touch, /run/muster/leaving]}
  {{- if eq .muster.gate "exec" }}
  postStart:
    exec: {command: [cp, -u, /opt/muster/muster-wait.py, /run/muster]}
  {{- end }}
terminationMessagePolicy: FallbackToLogsOnError
{{ include "muster.ownSecurityContext" . }}
volumeMounts:
  - {name: muster-state, mountPath: /run/muster}
env:
  {{- include "muster.roster" . | nindent 2 }}
  - {name: MUSTER_STATE_DIR, value: /run/muster}
  {{- if has .muster.gate (list "init" "exec") }}
  - {name: MUSTER_NEEDS_WAITER, value: "true"}
  {{- end }}
  {{- if $reportsFailures }}
  - {name: MUSTER_EXPLAIN_AFTER, value: "30"}
  {{- end }}
  - {name: MUSTER_POD_UID, {{ include "muster.fromField" "metadata.uid" }}}
  - {name: MUSTER_NODE_NAME, {{ include "muster.fromField" "spec.nodeName" }}}
  {{- if ne $port 7411 }}
  - {name: MUSTER_LISTEN, value: ":{{ $port }}"}
  {{- end }}
  {{- $options := deepCopy .muster }}
  {{- if and (include "muster.hasRestarts" .muster) (kindIs "invalid" .muster.stopGrace) (hasKey .spec "terminationGracePeriodSeconds") }}
    {{- $_ := set $options "stopGrace" (min .spec.terminationGracePeriodSeconds 99999) }}
  {{- end }}
  {{- with include "muster.optionVariables" $options | trim }}
  {{- . | nindent 2 }}
  {{- end }}
  {{- with .muster.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{ include "muster.followingResources" (merge (dict "isSidecar" true) .) }}
{{- end }}

{{- define "muster.waiter" -}}
name: muster-wait
{{ include "muster.image" . }}
args: {{ concat (list "wait" "--state-dir" "/run/muster") (include "muster.waiterFlags" . | fromJsonArray) | toJson }}
{{ include "muster.ownSecurityContext" . }}
volumeMounts:
  - {name: muster-state, mountPath: /run/muster, readOnly: true}
{{ include "muster.waiterResources" . }}
{{- end }}

{{/* For charts that list their own containers. muster.sidecar now copies the client itself. */}}
{{- define "muster.copier" -}}
name: muster-copy
{{ include "muster.image" . }}
command: [cp, /opt/muster/muster-wait.py, /run/muster]
{{ include "muster.ownSecurityContext" . }}
volumeMounts:
  - {name: muster-state, mountPath: /run/muster}
{{ include "muster.waiterResources" . }}
{{- end }}

{{/* The kubelet pulls an image only when its container is next, which would be after the gate. */}}
{{- define "muster.puller" -}}
name: {{ .pullerName | default "muster-pull" }}
image: {{ quote .trainer.image }}
{{- with .trainer.imagePullPolicy }}
imagePullPolicy: {{ quote . }}
{{- end }}
command: {{ include "muster.harmlessCommand" .trainer | fromJsonArray | default (list "sh" "-c" "exit 0") | toJson }}
workingDir: /
{{ include "muster.securityContext" . }}
{{ include "muster.waiterResources" . }}
{{- end }}

{{- define "muster.waiterResources" -}}
{{ include "muster.followingResources" . }}
{{- end }}

{{- define "muster.image" -}}
image: {{ quote .muster.image }}
{{- with .muster.imagePullPolicy }}
imagePullPolicy: {{ quote . }}
{{- end }}
{{- end }}

{{/* As JSON, by the rule in sidecar/manifests/patch/deadline.py. */}}
{{- define "muster.waiterFlags" -}}
{{- $hasRestarts := include "muster.hasRestarts" .muster }}
{{- $mustNotStart := or $hasRestarts (include "muster.hasCondition" .muster) }}
{{- $podFails := eq (.spec.restartPolicy | default "") "Never" }}
{{- $inPlace := or .trainer.restartPolicyRules (ne (.trainer.restartPolicy | default .spec.restartPolicy | default "") "Never") }}
{{- $action := .muster.onTimeout | default (and (or .queued .retries $inPlace) (not $mustNotStart) | empty | ternary "" "start") }}
{{- $timeout := or $hasRestarts (and .queued (ne $action "start")) | empty | ternary 600 2400 }}
{{- if not (kindIs "invalid" .muster.timeout) }}
  {{- /* A chosen time that is also a default is marked, so that `muster inject` keeps it. */}}
  {{- $defaults := and (eq $timeout 600) (not $action) | ternary list (list 600) }}
  {{- if and (not $action) (ne $timeout 600) }}{{ $defaults = append $defaults $timeout }}{{ end }}
  {{- if or .queued (not $podFails) }}{{ $defaults = concat $defaults ($hasRestarts | empty | ternary (list 0) (list 0 3600)) }}{{ end }}
  {{- $timeout = int .muster.timeout }}
  {{- $action = .muster.onTimeout | default (has $timeout $defaults | ternary "fail" "") }}
{{- end }}
{{- $flags := list "--timeout" (toString $timeout) }}
{{- with $action }}{{ $flags = concat $flags (list "--on-timeout" .) }}{{ end }}
{{- toJson $flags }}
{{- end }}

{{/* Takes the `muster` values. Not empty if something must hold before the trainer starts. */}}
{{- define "muster.hasCondition" -}}
{{- if or .checks .agree (eq (toString .preflight) "strict") }}true{{ end }}
{{- range .env }}{{ if has .name (list "MUSTER_REQUIRE" "MUSTER_CHECK" "MUSTER_AGREE") }}true{{ end }}{{ end }}
{{- end }}

{{/*
Takes a dict of muster and trainer, and gives the `muster` values as YAML. A trainer that the exec
gate cannot wrap gets the plain gate, unless that would skip a check.
*/}}
{{- define "muster.possible" -}}
{{- if and (not (or .muster.gate .muster.checks .muster.agree)) (include "muster.cannotWrap" .trainer) }}
  {{- omit .muster "restarts" "fatalExitCodes" "stopGrace" "diagnose" "stallAfter" "progressFile" "onStall" | toYaml }}
{{- else }}
  {{- toYaml .muster }}
{{- end }}
{{- end }}
