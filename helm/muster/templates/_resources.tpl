{{/* CPU and memory that follow the pod, by the rules in sidecar/manifests/patch/resources.py. Takes the group, with `isSidecar`. */}}
{{- define "muster.followingResources" -}}
{{- $requests := dict }}
{{- $limits := dict }}
{{- $need := dict "cpu" (min 1000 (add 250 (mul 50 (div .size 128)))) "memory" (add 96 (div .size 8)) }}
{{- $least := empty .isSidecar | ternary (dict "cpu" 250 "memory" 96) $need }}
{{- $usual := empty .isSidecar | ternary (dict "cpu" 100 "memory" 32) $need }}
{{- range $resource, $unit := dict "cpu" "m" "memory" "Mi" }}
  {{- $largest := 0 }}
  {{- $isLimit := true }}
  {{- range concat ($.spec.initContainers | default list) $.spec.containers }}
    {{- $limit := get ((.resources).limits | default dict) $resource }}
    {{- $request := get ((.resources).requests | default dict) $resource | default $limit }}
    {{- $largest = max $largest (include "muster.amount" (list $request $unit)) }}
    {{- $isLimit = and $isLimit (not (empty $limit)) }}
  {{- end }}
  {{- $chosen := and $.isSidecar (get ($.muster.resources | default dict) $resource) }}
  {{- $isShared := or (get (($.spec.resources).requests | default dict) $resource) (get (($.spec.resources).limits | default dict) $resource) }}
  {{- if $chosen }}
    {{- $_ := set $requests $resource $chosen }}
    {{- $_ := set $limits $resource $chosen }}
  {{- else if and $largest (not $isShared) }}
    {{- $amount := max (min $largest (get $least $resource)) (ternary (get $usual $resource) 0 $isLimit) }}
    {{- $_ := set $requests $resource (printf "%d%s" $amount $unit) }}
    {{- if $isLimit }}{{ $_ := set $limits $resource (get $requests $resource) }}{{ end }}
  {{- end }}
{{- end }}
{{- with $requests }}resources: {{ empty $limits | ternary (dict "requests" .) (dict "requests" . "limits" $limits) | toJson }}{{ end }}
{{- end }}

{{/* Takes (list QUANTITY UNIT), and gives whole units, rounded up. */}}
{{- define "muster.amount" -}}
{{- $text := first . | default 0 | toString }}
{{- $units := dict "" 1 "m" 0.001 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $suffix := regexFind "[A-Za-z]*$" $text }}
{{- divf (mulf (trimSuffix $suffix $text) (get $units $suffix | default 1)) (get $units (last .)) | ceil | int64 }}
{{- end }}
