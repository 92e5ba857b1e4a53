{{/* The containers that Muster adds. sidecar/manifests/containers.py and sizing.py make the same. */}}

{{- define "muster.sidecar" -}}
{{- $port := int .muster.port -}}
name: muster
image: {{ quote .muster.image }}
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
{{- end }}
lifecycle:
  preStop:
    exec: {command: [touch, /run/muster/leaving]}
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
  - {name: MUSTER_POD_UID, {{ include "muster.fromField" "metadata.uid" }}}
  - {name: MUSTER_NODE_NAME, {{ include "muster.fromField" "spec.nodeName" }}}
  {{- if ne $port 7411 }}
  - {name: MUSTER_LISTEN, value: ":{{ $port }}"}
  {{- end }}
  {{- with .muster.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- $sized := dict "cpu" (printf "%dm" (min 1000 (add 250 (mul 50 (div .size 128))))) "memory" (printf "%dMi" (add 96 (div .size 8))) }}
{{ include "muster.resources" (merge (dict) (.muster.resources | default dict) $sized) }}
{{- end }}

{{- define "muster.waiter" -}}
name: muster-wait
image: {{ quote .muster.image }}
args: [wait, --state-dir, /run/muster, --timeout, {{ int64 .muster.timeout | quote }}]
{{ include "muster.ownSecurityContext" . }}
volumeMounts:
  - {name: muster-state, mountPath: /run/muster, readOnly: true}
{{ include "muster.waiterResources" . }}
{{- end }}

{{- define "muster.copier" -}}
name: muster-copy
image: {{ quote .muster.image }}
command: [cp, /opt/muster/muster-wait.py, /run/muster]
{{ include "muster.ownSecurityContext" . }}
volumeMounts:
  - {name: muster-state, mountPath: /run/muster}
{{ include "muster.waiterResources" . }}
{{- end }}

{{/* The kubelet pulls an image only when its container is next, which would be after the gate. */}}
{{- define "muster.puller" -}}
{{- $context := merge (dict) (.spec.securityContext | default dict) }}
{{- range $key, $value := .trainer.securityContext }}{{ $_ := set $context $key $value }}{{ end }}
{{- $isLeftToImage := and $context.runAsNonRoot (not (hasKey $context "runAsUser")) -}}
name: muster-pull
image: {{ quote .trainer.image }}
{{- with .trainer.imagePullPolicy }}
imagePullPolicy: {{ quote . }}
{{- end }}
command: [sh, -c, exit 0]
workingDir: /
{{ include "muster.restricted" ($isLeftToImage | default false | ternary 0 ($context.runAsUser | default 65532)) }}
{{ include "muster.waiterResources" . }}
{{- end }}

{{- define "muster.waiterResources" -}}
{{ include "muster.resources" (dict "cpu" "100m" "memory" "32Mi") }}
{{- end }}

{{/* Requests equal limits, or the pod would lose Guaranteed QoS. */}}
{{- define "muster.resources" -}}
resources: {requests: {{ toJson . }}, limits: {{ toJson . }}}
{{- end }}

{{/* No user where possible: OpenShift assigns one, and refuses a pod that picks its own. */}}
{{- define "muster.ownSecurityContext" -}}
{{- $isRoot := eq (dig "runAsUser" 1 (.spec.securityContext | default dict) | int64) 0 -}}
{{ include "muster.restricted" (ternary 65532 0 $isRoot) }}
{{- end }}

{{/* Takes the user to run as, or 0 to leave that open. */}}
{{- define "muster.restricted" -}}
securityContext:
  runAsNonRoot: true
  {{- with int64 . }}
  runAsUser: {{ . }}
  {{- end }}
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}
