{{/* What --restarts asks of a workload. sidecar/manifests/kinds/ makes the same. */}}

{{/* Takes the `muster` values. Not empty if restarts is set, even to 0. */}}
{{- define "muster.hasRestarts" -}}
{{- if not (kindIs "invalid" .restarts) }}true{{ end }}
{{- end }}

{{/*
For any chart: a Job's fields that replace a lost pod, and fail the Job once the group gives up.
Takes a dict of size, muster, trainer (its container's name) and, optionally, the Job's own spec.
*/}}
{{- define "muster.jobPolicy" -}}
{{- $spec := deepCopy (.spec | default dict) }}
{{- if include "muster.hasRestarts" .muster }}
  {{- if $spec.maxFailedIndexes }}
    {{- fail "maxFailedIndexes: muster.restarts needs every rank, and this lets some fail for good; remove one of them" }}
  {{- end }}
  {{- $attempts := add1 .muster.restarts }}
  {{- if hasKey $spec "backoffLimitPerIndex" }}
    {{- $_ := set $spec "backoffLimitPerIndex" (max $spec.backoffLimitPerIndex $attempts) }}
  {{- end }}
  {{- if or (hasKey $spec "backoffLimit") (not (hasKey $spec "backoffLimitPerIndex")) }}
    {{- $_ := set $spec "backoffLimit" (max ($spec.backoffLimit | default 0) (mul $attempts .size)) }}
  {{- end }}
  {{- if $spec.podReplacementPolicy }}{{ $_ := set $spec "podReplacementPolicy" "Failed" }}{{ end }}
  {{- $lost := eq (int .size) 1 | ternary (list 128 143 255) (list 128 137 143 255) }}
  {{- $rules := list
    (dict "action" "Ignore" "onPodConditions" (list (dict "type" "DisruptionTarget" "status" "True")))
    (dict "action" "FailJob" "onExitCodes" (dict "containerName" .trainer "operator" "NotIn" "values" $lost)) }}
  {{- $_ := set $spec "podFailurePolicy" (dict "rules" (concat $rules (($spec.podFailurePolicy | default dict).rules | default list))) }}
{{- end }}
{{- with $spec }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* A JobSet's spec, with a rule that keeps it from starting again. Takes a dict of muster and spec. */}}
{{- define "muster.jobSetPolicy" -}}
{{- $spec := deepCopy (.spec | default dict) }}
{{- $policy := $spec.failurePolicy | default dict }}
{{- if and (include "muster.hasRestarts" .muster) (or $policy.maxRestarts $policy.rules) }}
  {{- $rule := dict "name" "muster_workers" "action" "FailJobSet" "onJobFailureReasons" (list "PodFailurePolicy" "BackoffLimitExceeded") "targetReplicatedJobs" (list "workers") }}
  {{- $_ := set $policy "rules" (prepend ($policy.rules | default list) $rule) }}
{{- end }}
{{- if and (include "muster.hasRestarts" .muster) (eq ($policy.restartStrategy | default "") "InPlaceRestart") }}
  {{- fail "failurePolicy.restartStrategy: InPlaceRestart and muster.restarts would both restart the group; remove one of them" }}
{{- end }}
{{- toYaml $spec }}
{{- end }}

{{/* Takes the list of a pod's trainers. */}}
{{- define "muster.checkRestarts" -}}
{{- range rest . }}
  {{- fail (printf "%s: muster.restarts supervises one command in a pod, and this is a second trainer; give it a pod of its own" .name) }}
{{- end }}
{{- $trainer := first . }}
{{- $words := concat ($trainer.command | default list) ($trainer.args | default list) | join " " }}
{{- $launch := regexFind `(?s)(torchrun|torch\.distributed\.(run|launch)|accelerate launch).*?(\.py\b|$)` $words }}
{{- $retries := regexMatch `--max[-_]restarts[= ]["']?0*[1-9]` $launch }}
{{- range $trainer.env }}
  {{- $retries = or $retries (and (eq .name "PET_MAX_RESTARTS") (ne (.value | default "0") "0")) }}
{{- end }}
{{- if $retries }}
  {{- fail (printf "%s: torchrun would restart its own workers too, which multiplies muster.restarts; set --max-restarts and PET_MAX_RESTARTS to 0" $trainer.name) }}
{{- end }}
{{- end }}
