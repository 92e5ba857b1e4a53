{{/* This chart's own workload, made from its values. Each template takes the chart's root. */}}

{{- define "muster.trainerPod" -}}
{{- $spec := include "muster.ownPodSpec" . | fromYaml }}
{{- $_ := set (first $spec.containers) "env" (include "muster.trainerEnv" . | fromYamlArray) }}
{{- $metadata := dict "labels" (merge (include "muster.labels" . | fromYaml) (.Values.pod.labels | default dict)) }}
{{- with .Values.pod.annotations }}{{ $_ := set $metadata "annotations" . }}{{ end }}
{{- $job := include "muster.ownJobSpec" . | fromYaml }}
{{- include "muster.podTemplate" (dict
  "kind" .Values.kind "name" (include "muster.name" .) "namespace" .Release.Namespace "size" .Values.size
  "muster" .Values.muster "template" (dict "metadata" $metadata "spec" $spec) "jobSpec" $job
  "retries" (or (include "muster.retries" $job | int) (include "muster.isRecreated" .Values.workload.spec))
  "queued" (hasKey (.Values.workload.labels | default dict) "kueue.x-k8s.io/queue-name")) }}
{{- end }}

{{- define "muster.ownPodSpec" -}}
{{- $trainer := merge (deepCopy (.Values.trainer | default dict)) (dict "name" "trainer") }}
{{- if not $trainer.image }}{{ $trainer = merge $trainer (include "muster.example" . | fromYaml) }}{{ end }}
{{- $spec := deepCopy (.Values.pod.spec | default dict) }}
{{- $hasShm := $spec.hostIPC }}
{{- range $trainer.volumeMounts }}{{ $hasShm = or $hasShm (eq (clean .mountPath) "/dev/shm") }}{{ end }}
{{- if and (.Values.shm).enabled (not $hasShm) }}
  {{- $memory := dict "medium" "Memory" }}
  {{- with .Values.shm.sizeLimit }}{{ $_ := set $memory "sizeLimit" . }}{{ end }}
  {{- $_ := set $spec "volumes" (append ($spec.volumes | default list) (dict "name" "muster-shm" "emptyDir" $memory)) }}
  {{- $_ := set $trainer "volumeMounts" (append ($trainer.volumeMounts | default list) (dict "name" "muster-shm" "mountPath" "/dev/shm")) }}
{{- end }}
{{- if hasPrefix "Job" .Values.kind }}{{ $_ := set $spec "restartPolicy" ($spec.restartPolicy | default "Never") }}{{ end }}
{{- set $spec "containers" (prepend ($spec.containers | default list) $trainer) | toYaml }}
{{- end }}

{{- define "muster.ownSettings" -}}
{{- $group := dict "name" (include "muster.name" .) "namespace" .Release.Namespace "muster" .Values.muster "jobSpec" .Values.workload.spec "metadata" (omit .Values.pod "spec") }}
{{- include "muster.settings" (set $group "spec" (include "muster.ownPodSpec" . | fromYaml)) }}
{{- end }}

{{/* The Job's spec, or that of the JobSet's Job. */}}
{{- define "muster.ownJobSpec" -}}
{{- $own := deepCopy (eq .Values.kind "Job" | ternary .Values.workload.spec dict | default dict) }}
{{- if not (pick $own "backoffLimit" "backoffLimitPerIndex") }}{{ $_ := set $own "backoffLimit" 0 }}{{ end }}
{{- $muster := include "muster.ownSettings" . | fromYaml }}
{{- /* Such a pod must not become Never, since its other container would keep it from failing. */}}
{{- if and (eq (toString (.Values.pod.spec).restartPolicy) "OnFailure") .Values.pod.spec.containers }}{{ $_ := unset $muster "fatalExitCodes" }}{{ end }}
{{- include "muster.jobPolicy" (dict
  "size" .Values.size "muster" $muster "spec" $own "trainer" ((.Values.trainer).name | default "trainer")
  "restartPolicy" (.Values.pod.spec).restartPolicy "recreated" (include "muster.isRecreated" .Values.workload.spec)) }}
{{- end }}

{{- define "muster.example" -}}
{{- $script := `echo "rank $NODE_RANK of $NNODES started; the leader is $MASTER_ADDR"` }}
{{- $stay := hasPrefix "Job" .Values.kind | ternary "" "; trap 'exit 0' TERM; sleep infinity & wait" }}
{{- $seccomp := dict "securityContext" (dict "seccompProfile" (dict "type" "RuntimeDefault")) -}}
{{ include "muster.image" .Values.muster }}
command: [sh, -c, {{ print $script $stay | quote }}]
{{ include "muster.securityContext" (dict "spec" (.Values.pod.spec | default dict) "trainer" $seccomp "isOurImage" true) }}
resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {cpu: 100m, memory: 256Mi}}
{{- end }}

{{/* What torchrun reads, around the user's own variables, which win. */}}
{{- define "muster.trainerEnv" -}}
{{- $name := include "muster.name" . }}
{{- $taken := dict }}
{{- range (.Values.trainer).env }}{{ $_ := set $taken .name true }}{{ end }}
{{- $sources := dict "NNODES" (printf "value: %q" (int .Values.size | toString)) "NODE_RANK" (include "muster.rank" .Values.kind) }}
{{- /* Where the wrapper gives the launch environment, it gives the leader's address of that attempt. */}}
{{- if not (include "muster.ownSettings" . | fromYaml).launches }}
  {{- $hosts := dict "LeaderWorkerSet" (printf "%s-$(GROUP_INDEX).%s" $name $name) "JobSet" (printf "%s-workers-0-0.%s" $name $name) }}
  {{- $leader := get $hosts .Values.kind | default (printf "%s-0.%s" $name (include "muster.serviceName" $name)) }}
  {{- $_ := merge $sources (dict "MASTER_ADDR" (printf "value: %q" $leader) "MASTER_PORT" `value: "29500"`) }}
  {{- if eq .Values.kind "LeaderWorkerSet" }}
- {name: GROUP_INDEX, {{ include "muster.fromField" "metadata.labels['leaderworkerset.sigs.k8s.io/group-index']" }}}
  {{- end }}
{{- end }}
{{- range $name, $source := $sources }}
  {{- if not (pick $taken $name (print "PET_" $name)) }}
- {name: {{ $name }}, {{ $source }}}
  {{- end }}
{{- end }}
{{- range (.Values.trainer).env }}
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
