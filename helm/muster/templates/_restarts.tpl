{{/* What --restarts asks of a workload. sidecar/manifests/kinds/ makes the same. */}}

{{/* Takes the `muster` values. Not empty if restarts is set, even to 0. */}}
{{- define "muster.hasRestarts" -}}
{{- if not (kindIs "invalid" .restarts) }}true{{ end }}
{{- end }}

{{/*
For any chart: a Job's spec, with its retry policy loosened by the rules in kinds/job_policy.py.
Takes a dict of size, muster and trainer (its container's name). Optional are the Job's own spec,
its pods' restartPolicy, and `recreated` if a JobSet makes the Job again when it fails.
*/}}
{{- define "muster.jobPolicy" -}}
{{- $spec := deepCopy (.spec | default dict) }}
{{- if include "muster.hasRestarts" .muster }}
  {{- if $spec.maxFailedIndexes }}
    {{- fail "maxFailedIndexes: muster.restarts needs every rank, and this lets some fail for good; remove one of them" }}
  {{- end }}
  {{- $hasPerIndex := hasKey $spec "backoffLimitPerIndex" }}
  {{- $limit := hasKey $spec "backoffLimit" | ternary $spec.backoffLimit ($hasPerIndex | ternary 2147483647 6) | int64 }}
  {{- $allowed := $hasPerIndex | ternary (min $limit (int64 $spec.backoffLimitPerIndex)) $limit }}
  {{- $own := ($spec.podFailurePolicy | default dict).rules | default list }}
  {{- $failsOnPeer := false }}
  {{- range $rule := $own }}
    {{- with .onExitCodes }}
      {{- if eq $rule.action "Ignore" }}{{ $allowed = max $allowed 1 }}{{ end }}
      {{- $matches := eq (has "125" (toStrings .values)) (eq .operator "In") }}
      {{- $failsOnPeer = or $failsOnPeer (and $matches (hasPrefix "Fail" $rule.action) (eq (.containerName | default $.trainer) $.trainer)) }}
    {{- end }}
  {{- end }}
  {{- $isFinal := not (or $allowed .recreated) }}

  {{- $rules := list }}
  {{- with without (include "muster.fatalCodes" .muster | fromJsonArray) 143.0 }}
    {{- $rules = append $rules (dict "action" "FailJob" "onExitCodes" (dict "containerName" $.trainer "operator" "In" "values" .)) }}
  {{- end }}
  {{- if and $failsOnPeer (not $isFinal) }}
    {{- $rules = append $rules (dict "action" "Count" "onExitCodes" (dict "containerName" .trainer "operator" "In" "values" (list 125))) }}
  {{- end }}
  {{- $rules = concat $rules $own }}
  {{- if $isFinal }}
    {{- $lost := eq (int .size) 1 | ternary (list 128 143 255) (list 128 137 143 255) }}
    {{- $rules = append $rules (dict "action" "Ignore" "onPodConditions" (list (dict "type" "DisruptionTarget" "status" "True"))) }}
    {{- $rules = append $rules (dict "action" "FailJob" "onExitCodes" (dict "containerName" .trainer "operator" "NotIn" "values" $lost)) }}
  {{- end }}
  {{- if $rules }}
    {{- $_ := set $spec "podFailurePolicy" (dict "rules" $rules) }}
    {{- if $spec.podReplacementPolicy }}{{ $_ := set $spec "podReplacementPolicy" "Failed" }}{{ end }}
  {{- end }}

  {{- if or $isFinal $allowed }}
    {{- $perIndex := max 6 ($isFinal | ternary (add1 .muster.restarts) $allowed) }}
    {{- $least := mul .size ($isFinal | ternary $perIndex ($hasPerIndex | ternary 1 $allowed)) | min 2147483647 }}
    {{- if lt $limit $least }}{{ $_ := set $spec "backoffLimit" $least }}{{ end }}
    {{- if and $hasPerIndex $isFinal }}
      {{- $_ := set $spec "backoffLimitPerIndex" (max $perIndex $spec.backoffLimitPerIndex) }}
    {{- else if and (not $hasPerIndex) (gt (int .size) 1) (or $rules (eq (.restartPolicy | default "Never") "Never")) }}
      {{- $_ := set $spec "backoffLimitPerIndex" $perIndex }}
      {{- $_ := set $spec "maxFailedIndexes" 0 }}
    {{- end }}
  {{- end }}
{{- end }}
{{- with $spec }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* Takes the `muster` values, and gives each fatal exit code in order, as JSON. */}}
{{- define "muster.fatalCodes" -}}
{{- $codes := list }}
{{- range $code := untilStep 1 256 1 }}
  {{- range $.fatalExitCodes }}
    {{- $ends := splitList "-" (toString .) }}
    {{- if and (ge $code (int (first $ends))) (le $code (int (last $ends))) }}{{ $codes = append $codes $code }}{{ end }}
  {{- end }}
{{- end }}
{{- uniq $codes | toJson }}
{{- end }}

{{/* Takes a JobSet's spec. Not empty if the JobSet makes a failed Job again. */}}
{{- define "muster.isRecreated" -}}
{{- $policy := (. | default dict).failurePolicy | default dict }}
{{- if $policy.maxRestarts }}true{{ end }}
{{- range $policy.rules }}{{ if hasSuffix "IgnoreMaxRestarts" .action }}true{{ end }}{{ end }}
{{- end }}

{{/* A JobSet's spec, with a rule that ends it on a fatal exit code. Takes a dict of muster and spec. */}}
{{- define "muster.jobSetPolicy" -}}
{{- $spec := deepCopy (.spec | default dict) }}
{{- $policy := $spec.failurePolicy | default dict }}
{{- if and .muster.fatalExitCodes (include "muster.isRecreated" $spec) }}
  {{- $rule := dict "name" "muster_workers" "action" "FailJobSet" "onJobFailureReasons" (list "PodFailurePolicy") "targetReplicatedJobs" (list "workers") }}
  {{- $_ := set $policy "rules" (prepend ($policy.rules | default list) $rule) }}
{{- end }}
{{- if and (include "muster.hasRestarts" .muster) (eq ($policy.restartStrategy | default "") "InPlaceRestart") }}
  {{- fail "failurePolicy.restartStrategy: InPlaceRestart and muster.restarts would both restart the group; remove one of them" }}
{{- end }}
{{- toYaml $spec }}
{{- end }}

{{/* Takes the list of a pod's trainers. Lets the first one's own restart rules cover exit 125. */}}
{{- define "muster.checkRestarts" -}}
{{- range rest . }}
  {{- fail (printf "%s: muster.restarts supervises one command in a pod, and this is a second trainer; give it a pod of its own" .name) }}
{{- end }}
{{- $trainer := first . }}
{{- $isCovered := empty $trainer.restartPolicyRules }}
{{- range $trainer.restartPolicyRules }}
  {{- $isCovered = or $isCovered (eq (has "125" (toStrings .exitCodes.values)) (eq .exitCodes.operator "In")) }}
{{- end }}
{{- if not $isCovered }}
  {{- $rule := dict "action" "Restart" "exitCodes" (dict "operator" "In" "values" (list 125)) }}
  {{- $_ := set $trainer "restartPolicyRules" (append $trainer.restartPolicyRules $rule) }}
{{- end }}
{{- end }}

{{/* This chart's own Job spec, or that of its JobSet's Job, as YAML. */}}
{{- define "muster.ownJobSpec" -}}
{{- $isJob := eq .Values.kind "Job" }}
{{- $own := deepCopy ($isJob | ternary .Values.workload.spec dict | default dict) }}
{{- if not (or (hasKey $own "backoffLimit") (hasKey $own "backoffLimitPerIndex")) }}
  {{- $_ := set $own "backoffLimit" 0 }}
{{- end }}
{{- include "muster.jobPolicy" (dict
  "size" .Values.size "muster" (include "muster.ownOptions" . | fromYaml) "spec" $own
  "trainer" ((.Values.trainer | default dict).name | default "trainer")
  "restartPolicy" (.Values.pod.spec | default dict).restartPolicy
  "recreated" (and (not $isJob) (include "muster.isRecreated" .Values.workload.spec))) }}
{{- end }}
