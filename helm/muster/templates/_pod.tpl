{{/*
For any chart: a pod template with Muster added, as `muster inject` would add it. Takes a dict of
kind, name, size, template and muster (as in this chart's values). Optional are the namespace,
`queued` if Kueue admits the workload, `retries` if its controller tries a failed pod again, and
`jobSpec`, which is what muster.jobPolicy gave. The trainers are the first container and any with
an accelerator.
*/}}
{{- define "muster.podTemplate" -}}
{{- $template := deepCopy .template }}
{{- $spec := $template.spec }}
{{- $trainer := first $spec.containers }}
{{- $group := merge (dict "size" (int .size) "spec" $spec "trainer" $trainer) (omit . "template") }}
{{- $muster := include "muster.settings" $group | fromYaml }}
{{- $_ := set $group "muster" $muster }}
{{- $_ := set $group "ownContainers" (concat ($spec.initContainers | default list) $spec.containers) }}
{{- $_ := set $group "queued" (or .queued (hasKey (($template.metadata).labels | default dict) "kueue.x-k8s.io/queue-name")) }}
{{- include "muster.check" $group }}
{{- $trainers := list }}
{{- range $muster.trainers }}{{ $trainers = append $trainers (index $spec.containers (int .)) }}{{ end }}

{{- $hasRestarts := include "muster.hasRestarts" $muster }}
{{- if $hasRestarts }}
  {{- /* A podFailurePolicy needs Never, and a Job whose spec is not given may have one. */}}
  {{- if and (has .kind (list "Job" "JobSet")) (or (not .jobSpec) .jobSpec.podFailurePolicy) }}{{ $_ := set $spec "restartPolicy" "Never" }}{{ end }}
  {{- $follows := empty $trainer.restartPolicyRules }}
  {{- range $trainer.restartPolicyRules }}{{ $follows = or $follows (include "muster.matches125" .exitCodes) }}{{ end }}
  {{- if not $follows }}
    {{- $_ := set $trainer "restartPolicyRules" (append $trainer.restartPolicyRules (fromYaml "{action: Restart, exitCodes: {operator: In, values: [125]}}")) }}
  {{- end }}
{{- end }}

{{- $metadata := $template.metadata | default dict }}
{{- $_ := set $metadata "labels" (merge (dict "muster/group" .name) ($metadata.labels | default dict)) }}
{{- if kindIs "bool" $muster.prePull }}{{ $_ := merge $metadata (dict "annotations" (dict "muster/pre-pull" (toString $muster.prePull))) }}{{ end }}
{{- $_ := set $template "metadata" $metadata }}
{{- if eq .kind "Job" }}{{ $_ := set $spec "subdomain" (include "muster.serviceName" .name) }}{{ end }}
{{- if and $spec.hostNetwork (ne ($spec.dnsPolicy | default "") "None") }}
  {{- $_ := set $spec "dnsPolicy" "ClusterFirstWithHostNet" }}
{{- end }}
{{- $volume := dict "name" "muster-state" "emptyDir" (dict "medium" "Memory" "sizeLimit" "16Mi") }}
{{- $_ := set $spec "volumes" (append ($spec.volumes | default list) $volume) }}

{{- $inits := $spec.initContainers | default list }}
{{- if and (ne (toString $muster.prePull) "false") (has $muster.gate (list "init" "probe")) }}
  {{- $there := dict $muster.image true }}
  {{- range $inits }}{{ $_ := set $there (.image | default "") true }}{{ end }}
  {{- $count := 0 }}
  {{- range $trainers }}
    {{- $canRun := or $muster.prePull (include "muster.harmlessCommand" . | fromJsonArray) }}
    {{- if and $canRun (not (hasKey $there .image)) (ne (.imagePullPolicy | default "") "Never") }}
      {{- $_ := set $there .image true }}
      {{- $count = add1 $count }}
      {{- $each := set (set (deepCopy $group) "trainer" .) "pullerName" (eq $count 1 | ternary "muster-pull" (printf "muster-pull-%d" $count)) }}
      {{- $inits = append $inits (include "muster.puller" $each | fromYaml) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $inits = append $inits (include "muster.sidecar" $group | fromYaml) }}
{{- if eq $muster.gate "init" }}
  {{- $inits = append $inits (include "muster.waiter" $group | fromYaml) }}
{{- end }}
{{- $_ := set $spec "initContainers" $inits }}

{{- range $index, $trainer := eq $muster.gate "exec" | ternary $trainers list }}
  {{- if not $trainer.command }}
    {{- fail (printf "%s.command: is missing, and the exec gate wraps it; copy the image's ENTRYPOINT into it" $trainer.name) }}
  {{- end }}
  {{- $python := include "muster.pythonOf" $trainer }}
  {{- $shell := include "muster.shellOf" $trainer }}
  {{- $client := concat (list ($python | default "python3") "/run/muster/muster-wait.py") (include "muster.waiterFlags" $group | fromJsonArray) }}
  {{- if and $shell (not (or $python $.muster.gate (include "muster.hasCondition" $muster))) }}
    {{- $ifPython := `command -v python3 >/dev/null && exec "$@"; echo "muster: this image has no python3, so the command starts without a gate" >&2; until [ "$1" = -- ]; do shift; done; shift; exec "$@"` }}
    {{- $client = concat (list $shell "-c" $ifPython "muster") $client }}
  {{- end }}
  {{- if and (eq $index 0) (not $hasRestarts) }}{{ $client = append $client "--supervise" }}{{ end }}
  {{- $client = append $client "--" }}
  {{- $_ := set $trainer "command" (concat $client $trainer.command) }}
  {{- $mount := dict "name" "muster-state" "mountPath" "/run/muster" "readOnly" true }}
  {{- $_ := set $trainer "volumeMounts" (append ($trainer.volumeMounts | default list) $mount) }}
  {{- with $trainer.terminationMessagePath }}
    {{- $_ := set $trainer "env" (append ($trainer.env | default list) (dict "name" "MUSTER_TERMINATION_LOG" "value" .)) }}
  {{- end }}
{{- end }}
{{- toYaml $template }}
{{- end }}

{{/* For any chart: the name of a Job's or StatefulSet's headless Service. Takes the workload's. */}}
{{- define "muster.serviceName" -}}
{{- printf "muster-%s" . | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{/* For any chart: that Service. Takes a dict of name and, optionally, namespace. */}}
{{- define "muster.service" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "muster.serviceName" .name | quote }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    muster/group: {{ quote .name }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    muster/group: {{ quote .name }}
  ports:
    - name: muster
      port: 7411
{{- end }}

{{- define "muster.check" -}}
{{- if not .muster.image }}
  {{- fail "muster.image: is not set; build and push the Muster image, and give its NAME:TAG" }}
{{- end }}
{{- if not (has .kind (list "Job" "JobSet" "StatefulSet" "LeaderWorkerSet")) }}
  {{- fail (printf "kind: %v is not supported; use Job, JobSet, StatefulSet or LeaderWorkerSet" .kind) }}
{{- end }}
{{- if not (has .muster.gate (list "init" "exec" "probe" "none")) }}
  {{- fail (printf "muster.gate: %v is not a gate; use init, exec, probe or none" .muster.gate) }}
{{- end }}
{{- if and (eq .muster.gate "exec") (not .trainer.command) }}
  {{- fail "trainer.command: is missing, and the exec gate wraps it; copy the image's ENTRYPOINT into it" }}
{{- end }}
{{- if and (eq .kind "Job") (not (has (.spec.subdomain | default "") (list "" (include "muster.serviceName" .name)))) }}
  {{- fail (printf "subdomain: the pods are named under the chart's own Service, %s; remove it, or use `muster inject` to keep yours" (include "muster.serviceName" .name)) }}
{{- end }}
{{- if not (regexMatch "^[a-z0-9]([a-z0-9-]*[a-z0-9])?$" .name) }}
  {{- fail (printf "the name %q cannot be part of a host name; use lower-case letters, digits and '-'" .name) }}
{{- end }}
{{- /* A StatefulSet's pods carry a label of its name and a hash; a LeaderWorkerSet adds -<group>. */}}
{{- $digits := sub .size 1 | toString | len }}
{{- $most := get (dict "Job" (sub 62 $digits) "JobSet" (sub 46 $digits) "StatefulSet" 52 "LeaderWorkerSet" 50) .kind }}
{{- if gt (len .name) (int $most) }}
  {{- fail (printf "the name %q is too long for a %s of %d pods; shorten it to %d characters" .name .kind .size $most) }}
{{- end }}
{{- end }}
