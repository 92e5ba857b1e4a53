{{/* This chart's own pod template: the user's trainer, gated. */}}
{{- define "muster.trainerPod" -}}
{{- $name := include "muster.name" . }}
{{- $trainer := deepCopy (.Values.trainer | default dict) }}
{{- if not $trainer.image }}
  {{- $trainer = merge $trainer (include "muster.example" . | fromYaml) }}
{{- end }}
{{- $_ := set $trainer "name" ($trainer.name | default "trainer") }}
{{- $_ := set $trainer "env" (include "muster.trainerEnv" . | fromYamlArray) }}

{{- $spec := deepCopy (.Values.pod.spec | default dict) }}
{{- $hasShm := false }}
{{- range $trainer.volumeMounts }}{{ $hasShm = or $hasShm (eq (clean .mountPath) "/dev/shm") }}{{ end }}
{{- if and (.Values.shm | default dict).enabled (not $hasShm) (not $spec.hostIPC) }}
  {{- $memory := dict "medium" "Memory" }}
  {{- with .Values.shm.sizeLimit }}{{ $_ := set $memory "sizeLimit" . }}{{ end }}
  {{- $_ := set $spec "volumes" (append ($spec.volumes | default list) (dict "name" "muster-shm" "emptyDir" $memory)) }}
  {{- $_ := set $trainer "volumeMounts" (append ($trainer.volumeMounts | default list) (dict "name" "muster-shm" "mountPath" "/dev/shm")) }}
{{- end }}
{{- $_ := set $spec "containers" (prepend ($spec.containers | default list) $trainer) }}
{{- if has .Values.kind (list "Job" "JobSet") }}
  {{- $_ := set $spec "restartPolicy" ($spec.restartPolicy | default "Never") }}
{{- end }}
{{- $metadata := dict "labels" (merge (include "muster.labels" . | fromYaml) (.Values.pod.labels | default dict)) }}
{{- with .Values.pod.annotations }}{{ $_ := set $metadata "annotations" . }}{{ end }}
{{- $template := dict "metadata" $metadata "spec" $spec }}
{{- $queued := hasKey (.Values.workload.labels | default dict) "kueue.x-k8s.io/queue-name" }}
{{- $jobSpec := dict }}
{{- $retries := false }}
{{- if has .Values.kind (list "Job" "JobSet") }}
  {{- $jobSpec = include "muster.ownJobSpec" . | fromYaml }}
  {{- $limits := values (pick $jobSpec "backoffLimit" "backoffLimitPerIndex") }}
  {{- $retries = or (eq (len (compact $limits)) (len $limits)) (include "muster.isRecreated" .Values.workload.spec) }}
{{- end }}
{{- include "muster.podTemplate" (dict "jobSpec" $jobSpec "retries" $retries "queued" $queued "kind" .Values.kind "name" $name "size" .Values.size "muster" .Values.muster "template" $template) }}
{{- end }}

{{/* The `muster` values that this chart's trainer can have, as YAML. */}}
{{- define "muster.ownOptions" -}}
{{- $trainer := .Values.trainer | default dict }}
{{- empty $trainer.image | ternary (toYaml .Values.muster) (include "muster.possible" (dict "muster" .Values.muster "trainer" $trainer)) }}
{{- end }}

{{- define "muster.example" -}}
{{- $script := `echo "rank $NODE_RANK of $NNODES started; the leader is $MASTER_ADDR"` }}
{{- if not (has .Values.kind (list "Job" "JobSet")) }}
  {{- $script = printf "%s; trap 'exit 0' TERM; sleep infinity & wait" $script }}
{{- end -}}
{{ include "muster.image" .Values }}
command: [sh, -c, {{ quote $script }}]
{{- $spec := .Values.pod.spec | default dict }}
{{- $seccomp := dict "seccompProfile" (dict "type" "RuntimeDefault") }}
{{ include "muster.ownSecurityContext" (dict "spec" $spec "trainer" (dict "securityContext" $seccomp)) }}
{{ include "muster.resources" (dict "cpu" "100m" "memory" "32Mi") }}
{{- end }}

{{/*
What torchrun reads, around the user's own variables, which win. The exec gate supplies the
leader's address and port itself.
*/}}
{{- define "muster.trainerEnv" -}}
{{- $own := (.Values.trainer | default dict).env | default list }}
{{- $taken := dict }}
{{- range $own }}{{ $_ := set $taken .name true }}{{ end }}
{{- $sources := dict "NNODES" (printf "value: %q" (int .Values.size | toString)) "NODE_RANK" (include "muster.rank" .Values.kind) }}
{{- if ne (include "muster.gate" (include "muster.ownOptions" . | fromYaml)) "exec" }}
  {{- $leader := include "muster.leaderHost" (dict "kind" .Values.kind "name" (include "muster.name" .)) }}
  {{- $_ := set $sources "MASTER_ADDR" (printf "value: %q" $leader) }}
  {{- $_ := set $sources "MASTER_PORT" `value: "29500"` }}
  {{- if eq .Values.kind "LeaderWorkerSet" }}
- {{ include "muster.groupIndex" . }}
  {{- end }}
{{- end }}
{{- range $name, $source := $sources }}
  {{- if not (or (hasKey $taken $name) (hasKey $taken (print "PET_" $name))) }}
- {name: {{ $name }}, {{ $source }}}
  {{- end }}
{{- end }}
{{- range $own }}
- {{ toJson . }}
{{- end }}
{{- range $name, $_ := $sources }}
  {{- if not (hasKey $taken (print "PET_" $name)) }}
- {name: PET_{{ $name }}, value: "$({{ $name }})"}
  {{- else if not (hasKey $taken $name) }}
- {name: {{ $name }}, value: "$(PET_{{ $name }})"}
  {{- end }}
{{- end }}
{{- end }}
