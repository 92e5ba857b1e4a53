{{/* What restarts ask of a workload's own policy, by the rules in sidecar/manifests/kinds/job.py. */}}

{{/* Takes the `muster` values. Not empty if restarts is set, even to 0. */}}
{{- define "muster.hasRestarts" -}}
{{- if not (kindIs "invalid" .restarts) }}true{{ end }}
{{- end }}

{{/*
For any chart: a Job's spec, with a retry policy that agrees with restarts. A Job that would not
retry is left as it is. Takes a dict of size, muster and trainer (its container's name). Optional
are the Job's own spec, its pods' restartPolicy, and `recreated` if a JobSet makes it again.
*/}}
{{- define "muster.jobPolicy" -}}
{{- $spec := deepCopy (.spec | default dict) }}
{{- if and (include "muster.hasRestarts" .muster) (not $spec.maxFailedIndexes) }}
  {{- $retries := include "muster.retries" $spec | int64 }}
  {{- $own := ($spec.podFailurePolicy).rules | default list }}
  {{- $ours := dict "FailJob" (include "muster.fatalCodes" .muster | fromJsonArray) }}
  {{- range $rule := $own }}
    {{- if and .onExitCodes (eq .action "Ignore") }}{{ $retries = max $retries 1 }}{{ end }}
    {{- /* The culprit's exit code must decide, and not that of a rank which only followed it. */}}
    {{- if and .onExitCodes (hasPrefix "Fail" .action) (include "muster.matches125" .onExitCodes) }}
      {{- if eq (.onExitCodes.containerName | default $.trainer) $.trainer }}{{ $_ := set $ours "Count" (list 125) }}{{ end }}
    {{- end }}
  {{- end }}
  {{- $isReplaced := eq (.restartPolicy | default "Never") "Never" }}
  {{- range $action, $codes := or $retries .recreated | empty | ternary dict $ours }}
    {{- if $codes }}
      {{- $own = prepend $own (dict "action" $action "onExitCodes" (dict "containerName" $.trainer "operator" "In" "values" $codes)) }}
      {{- $_ := set $spec "podFailurePolicy" (dict "rules" $own) }}
      {{- if $spec.podReplacementPolicy }}{{ $_ := set $spec "podReplacementPolicy" "Failed" }}{{ end }}
      {{- $isReplaced = true }}
    {{- end }}
  {{- end }}
  {{- /* Giving up fails every pod, and must cost one retry. A limit for each index keeps their delays apart. */}}
  {{- if and $retries (hasKey $spec "backoffLimitPerIndex") (ne (toJson $spec.backoffLimitPerIndex) (toJson $spec.backoffLimit)) }}
    {{- if hasKey $spec "backoffLimit" }}{{ $_ := set $spec "backoffLimit" (max $spec.backoffLimit .size) }}{{ end }}
  {{- else if and $retries (or (gt (int .size) 1) (hasKey $spec "backoffLimit")) }}
    {{- $_ := set $spec "backoffLimit" (mul $retries .size | min 2147483647) }}
    {{- if and $isReplaced (gt (int .size) 1) }}{{ $_ := set $spec "backoffLimitPerIndex" $spec.backoffLimit }}{{ end }}
  {{- end }}
{{- end }}
{{- with $spec }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* Takes a Job's spec, and gives how often a failed pod is tried again. */}}
{{- define "muster.retries" -}}
{{- $limits := values (pick . "backoffLimit" "backoffLimitPerIndex") | default (list 6) }}
{{- min (first $limits) (last $limits) }}
{{- end }}

{{/* Takes a rule's operator and values. Not empty if it matches a rank that followed a failure. */}}
{{- define "muster.matches125" -}}
{{- if eq (has "125" (toStrings .values)) (eq .operator "In") }}true{{ end }}
{{- end }}

{{/* Takes the `muster` values, and gives the fatal exit codes as JSON. A deleted pod's 143 is never one. */}}
{{- define "muster.fatalCodes" -}}
{{- $codes := list }}
{{- range $code := without (until 256) 143 }}
  {{- range $.fatalExitCodes }}
    {{- $ends := splitList "-" (toString .) }}
    {{- if and (ge $code (int (first $ends))) (le $code (int (last $ends))) }}{{ $codes = append $codes $code }}{{ end }}
  {{- end }}
{{- end }}
{{- uniq $codes | toJson }}
{{- end }}

{{/* Takes a JobSet's spec. Not empty if the JobSet makes a failed Job again. */}}
{{- define "muster.isRecreated" -}}
{{- if ((.).failurePolicy).maxRestarts }}true{{ end }}
{{- range ((.).failurePolicy).rules }}{{ if hasSuffix "IgnoreMaxRestarts" .action }}true{{ end }}{{ end }}
{{- end }}
