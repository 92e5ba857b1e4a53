{{/*
For any chart: a pod template with Muster added, as `muster inject` would add it. Takes a dict of
kind, name, size, template and muster (as in this chart's values). Optional are the namespace,
`queued` if Kueue admits the workload, `retries` if its controller tries a failed pod again, and
`jobSpec`, which is what muster.jobPolicy gave. The first container is the trainer.
*/}}
{{- define "muster.podTemplate" -}}
{{- $template := deepCopy .template }}
{{- $spec := $template.spec }}
{{- $trainer := first $spec.containers }}
{{- $group := merge (dict "size" (int .size) "spec" $spec "metadata" $template.metadata "trainer" $trainer) (omit . "template") }}
{{- include "muster.check" $group }}
{{- $muster := include "muster.settings" $group | fromYaml }}
{{- $_ := set $group "muster" $muster }}
{{- $_ := set $group "queued" (or .queued (hasKey (($template.metadata).labels | default dict) "kueue.x-k8s.io/queue-name")) }}
{{- $_ := set $group "flags" (include "muster.waiterFlags" $group | fromJsonArray) }}

{{- $hasRestarts := include "muster.hasRestarts" $muster }}
{{- /* A podFailurePolicy needs Never, and a Job whose spec is not given may have one. */}}
{{- if and $hasRestarts (hasPrefix "Job" .kind) (or (not .jobSpec) .jobSpec.podFailurePolicy) }}{{ $_ := set $spec "restartPolicy" "Never" }}{{ end }}
{{- $follows := or (not $hasRestarts) (not $trainer.restartPolicyRules) }}
{{- range $trainer.restartPolicyRules }}{{ $follows = or $follows (include "muster.matches125" .exitCodes) }}{{ end }}
{{- if not $follows }}
  {{- $_ := set $trainer "restartPolicyRules" (append $trainer.restartPolicyRules (fromYaml "{action: Restart, exitCodes: {operator: In, values: [125]}}")) }}
{{- end }}

{{- $metadata := dict "labels" (dict "muster/group" .name) }}
{{- if kindIs "bool" $muster.prePull }}{{ $_ := set $metadata "annotations" (dict "muster/pre-pull" (toString $muster.prePull)) }}{{ end }}
{{- $_ := set $template "metadata" (merge $metadata ($template.metadata | default dict)) }}
{{- if eq .kind "Job" }}{{ $_ := set $spec "subdomain" (include "muster.serviceName" .name) }}{{ end }}
{{- if and $spec.hostNetwork (ne (toString $spec.dnsPolicy) "None") }}{{ $_ := set $spec "dnsPolicy" "ClusterFirstWithHostNet" }}{{ end }}

{{- $volumes := list (fromYaml "{name: muster-state, emptyDir: {medium: Memory, sizeLimit: 16Mi}}") }}
{{- if or $muster.pulls $muster.wraps }}{{ $volumes = append $volumes (dict "name" "muster-runtime" "emptyDir" dict) }}{{ end }}
{{- $_ := set $spec "volumes" (concat ($spec.volumes | default list) $volumes) }}
{{- $inits := list (include "muster.sidecar" $group | fromYaml) }}
{{- if eq $muster.gate "init" }}{{ $inits = append $inits (include "muster.waiter" $group | fromYaml) }}{{ end }}
{{- $_ := set $spec "initContainers" (concat ($spec.initContainers | default list) $inits) }}

{{- if eq $muster.gate "exec" }}
  {{- range $index := $muster.trainers }}
    {{- $each := index $spec.containers (int $index) }}
    {{- $flags := or $index $hasRestarts | empty | ternary (append $group.flags "--supervise") $group.flags }}
    {{- include "muster.wrap" (list $each $flags (not $each.startupProbe)) }}
  {{- end }}
{{- else if $muster.wraps }}
  {{- $flags := concat $group.flags (list "--after-init") (empty $muster.launches | ternary (list "--no-launch-env") list) }}
  {{- include "muster.wrap" (list $trainer $flags $hasRestarts) }}
{{- end }}
{{- toYaml $template }}
{{- with $muster.warning }}
# WARNING: {{ . }}.
{{- end }}
{{- end }}

{{/* For any chart: the name of a Job's or StatefulSet's headless Service. Takes the workload's. */}}
{{- define "muster.serviceName" -}}
{{- printf "muster-%s" . | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{/* For any chart: that Service. Takes a dict of name and, optionally, namespace. */}}
{{- define "muster.service" -}}
{{- $labels := dict "muster/group" .name -}}
apiVersion: v1
kind: Service
metadata: {{ merge (dict "name" (include "muster.serviceName" .name) "labels" $labels) (pick . "namespace") | toJson }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ toJson $labels }}
  ports: [{name: muster, port: 7411}]
{{- end }}

{{/* Takes the group, and fails on the first mistake that values.schema.json cannot see or explain. */}}
{{- define "muster.check" -}}
{{- $hasRestarts := include "muster.hasRestarts" .muster }}
{{- $service := include "muster.serviceName" .name }}
{{- /* A StatefulSet's pods carry a label of its name and a hash; a LeaderWorkerSet adds -<group>. */}}
{{- $digits := sub .size 1 | toString | len }}
{{- $most := get (dict "Job" (sub 62 $digits) "JobSet" (sub 46 $digits) "StatefulSet" 52 "LeaderWorkerSet" 50) .kind | int }}
{{- $mistakes := list
  (and (not .muster.image) "muster.image: is not set; build and push the Muster image, and give its NAME:TAG")
  (and (not $most) (printf "kind: %v is not supported; use Job, JobSet, StatefulSet or LeaderWorkerSet" .kind))
  (and .muster.gate (not (has .muster.gate (list "init" "exec" "probe" "none"))) "muster.gate: is not a gate; use init, exec, probe or none")
  (and (not (regexMatch "^[a-z0-9]([a-z0-9-]*[a-z0-9])?$" .name)) (printf "the name %q cannot be part of a host name; use lower-case letters, digits and '-'" .name))
  (and (gt (len .name) $most) (printf "the name %q is too long for a %s of %d pods; shorten it to %d characters" .name .kind .size $most))
  (and (eq .kind "Job") (ne (.spec.subdomain | default $service) $service) "subdomain: the pods are named under the chart's own Service; remove it, or use `muster inject` to keep yours")
  (and .muster.fatalExitCodes (not $hasRestarts) "muster.fatalExitCodes: nothing is restarted without muster.restarts; set that too")
  (and .muster.progressFile (not .muster.stallAfter) "muster.progressFile: nothing watches it without muster.stallAfter; set that too")
  (and (eq (toString .muster.onStall) "restart") (not (and .muster.stallAfter $hasRestarts)) "muster.onStall: restart needs muster.stallAfter and muster.restarts; set both") }}
{{- range concat (.muster.checks | default list) (.muster.agree | default list) }}
  {{- $mistakes = append $mistakes (and (contains "\n" (trim .)) (printf "muster.checks and muster.agree: %q must be one line; join them with && or ;" .)) }}
{{- end }}
{{- range .muster.fatalExitCodes }}
  {{- $ends := splitList "-" (toString .) }}
  {{- $isBad := or (lt (int (first $ends)) 1) (gt (int (last $ends)) 255) (gt (int (first $ends)) (int (last $ends))) }}
  {{- $mistakes = append $mistakes (and $isBad (printf "muster.fatalExitCodes: %v is not a failure's exit code; list numbers from 1 to 255, as in [2, 64-78]" .)) }}
{{- end }}
{{- range compact $mistakes }}{{ fail . }}{{ end }}
{{- end }}
