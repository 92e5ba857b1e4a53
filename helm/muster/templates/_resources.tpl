{{/* CPU and memory that follow the pod, by the rules of sidecar/manifests/patch/resources.py. */}}

{{/* Takes the group, with `isSidecar`. */}}
{{- define "muster.followingResources" -}}
{{- $requests := dict }}
{{- $limits := dict }}
{{- $least := dict "cpu" 250 "memory" 96 }}
{{- $usual := dict "cpu" 100 "memory" 32 }}
{{- if .isSidecar }}
  {{- $usual = dict "cpu" (min 1000 (add 250 (mul 50 (div .size 128)))) "memory" (add 96 (div .size 8)) }}
  {{- $least = $usual }}
{{- end }}
{{- $shared := .spec.resources | default dict }}
{{- range $resource, $unit := dict "cpu" "m" "memory" "Mi" }}
  {{- $largest := 0 }}
  {{- $isLimit := true }}
  {{- range $.ownContainers }}
    {{- $resources := .resources | default dict }}
    {{- $limit := get ($resources.limits | default dict) $resource }}
    {{- $request := get ($resources.requests | default dict) $resource | default $limit }}
    {{- $largest = max $largest (include "muster.amount" (list $request $unit)) }}
    {{- $isLimit = and $isLimit (not (empty $limit)) }}
  {{- end }}
  {{- $chosen := and $.isSidecar (get ($.muster.resources | default dict) $resource) }}
  {{- $isShared := or (get ($shared.requests | default dict) $resource) (get ($shared.limits | default dict) $resource) }}
  {{- if $chosen }}
    {{- $_ := set $requests $resource $chosen }}
    {{- $_ := set $limits $resource $chosen }}
  {{- else if and $largest (not $isShared) }}
    {{- $amount := max (min $largest (get $least $resource)) (ternary (get $usual $resource) 0 $isLimit) }}
    {{- $_ := set $requests $resource (printf "%d%s" $amount $unit) }}
    {{- if $isLimit }}{{ $_ := set $limits $resource (get $requests $resource) }}{{ end }}
  {{- end }}
{{- end }}
{{- with $requests -}}
resources:
  requests: {{ toJson . }}
  {{- with $limits }}
  limits: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes (list QUANTITY UNIT), and gives whole units, rounded up. */}}
{{- define "muster.amount" -}}
{{- $text := first . | default 0 | toString }}
{{- $units := dict "" 1 "m" 0.001 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $suffix := regexFind "[A-Za-z]*$" $text }}
{{- divf (mulf (trimSuffix $suffix $text) (get $units $suffix | default 1)) (get $units (last .)) | ceil | int64 }}
{{- end }}

{{/* Takes a container, and gives as YAML how many it holds of each device. */}}
{{- define "muster.devices" -}}
{{- range $name, $count := mergeOverwrite (deepCopy ((.resources).requests | default dict)) ((.resources).limits | default dict) }}
  {{- if and (contains "/" $name) (ne (toString $count) "0") }}
{{ quote $name }}: {{ include "muster.amount" (list $count "") }}
  {{- end }}
{{- end }}
{{- end }}
