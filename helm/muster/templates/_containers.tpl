{{/* The containers that Muster adds. sidecar/manifests/patch/containers.py makes the same. */}}

{{- define "muster.sidecar" -}}
{{- $port := int .muster.port -}}
name: muster
{{ include "muster.image" .muster }}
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
{{- /* The text of its warnings becomes Events. It is never given up on, so it restarts nothing. */}}
livenessProbe:
  httpGet: {path: /v1/events, port: {{ $port }}}
  initialDelaySeconds: 3
  periodSeconds: 5
  timeoutSeconds: 30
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
{{ include "muster.securityContext" (merge (dict "isOurImage" true) .) }}
volumeMounts:
  - {name: muster-state, mountPath: /run/muster}
env:
  {{- include "muster.roster" . | nindent 2 }}
  - {name: MUSTER_STATE_DIR, value: /run/muster}
  {{- if has .muster.gate (list "init" "exec") }}
  - {name: MUSTER_NEEDS_WAITER, value: "true"}
  - {name: MUSTER_EXPLAIN_AFTER, value: "30"}
  {{- end }}
  {{- $accelerators := 0 }}
  {{- range .spec.containers }}
    {{- range $name, $count := include "muster.devices" . | fromYaml }}
      {{- if regexMatch `/(gpu|mig-.+|tpu|gaudi|neuron|neurondevice|i915|xe|Ascend\w+)$` $name }}{{ $accelerators = add $accelerators $count }}{{ end }}
    {{- end }}
  {{- end }}
  {{- with $accelerators }}
  - {name: MUSTER_ACCELERATORS, value: {{ quote . }}}
  {{- end }}
  - {name: MUSTER_POD_UID, {{ include "muster.fromField" "metadata.uid" }}}
  - {name: MUSTER_NODE_NAME, {{ include "muster.fromField" "spec.nodeName" }}}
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
{{ include "muster.image" .muster }}
args: {{ concat (list "wait" "--state-dir" "/run/muster") (include "muster.waiterFlags" . | fromJsonArray) | toJson }}
{{ include "muster.securityContext" (merge (dict "isOurImage" true) .) }}
volumeMounts:
  - {name: muster-state, mountPath: /run/muster, readOnly: true}
{{ include "muster.followingResources" . }}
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
{{ include "muster.followingResources" . }}
{{- end }}

{{- define "muster.image" -}}
image: {{ quote .image }}
{{- with .imagePullPolicy }}
imagePullPolicy: {{ quote . }}
{{- end }}
{{- end }}

{{/* As JSON, by the rule in sidecar/manifests/deadline.py. */}}
{{- define "muster.waiterFlags" -}}
{{- $hasRestarts := include "muster.hasRestarts" .muster }}
{{- $mustNotStart := or $hasRestarts (include "muster.hasCondition" .muster) }}
{{- $inPlace := or .trainer.restartPolicyRules (ne (.trainer.restartPolicy | default .spec.restartPolicy | default "") "Never") }}
{{- $action := .muster.onTimeout | default (and (or .queued .retries $inPlace) (not $mustNotStart) | empty | ternary "" "start") }}
{{- $timeout := or $hasRestarts (and .queued (ne $action "start")) | empty | ternary 600 2400 }}
{{- if not (kindIs "invalid" .muster.timeout) }}
  {{- /* A chosen 600 s is marked where it is not the default, so that `muster inject` keeps it. */}}
  {{- $isMarked := and (eq (int .muster.timeout) 600) (or $action (ne $timeout 600)) }}
  {{- $timeout = int .muster.timeout }}
  {{- $action = .muster.onTimeout | default (empty $isMarked | ternary "" "fail") }}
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
