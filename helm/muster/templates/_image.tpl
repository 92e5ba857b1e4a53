{{/* What may run in a trainer's image, by the rule in sidecar/manifests/read/image.py. Each takes a container. */}}

{{- define "muster.shellOf" -}}
{{- $program := first (.command | default (list "")) }}
{{- regexFind "^(.*/)?(ba|da|a|z)?sh$" $program | default (hasSuffix ".sh" $program | ternary "/bin/sh" "") }}
{{- end }}

{{- define "muster.pythonOf" -}}
{{- $program := first (.command | default (list "")) }}
{{- $isShown := or
  (regexMatch "(^|/)(torchrun|deepspeed|accelerate|horovodrun|vllm|ray|tune)$" $program)
  (regexMatch "(^|/)(python|pytorch|tensorflow|vllm-openai|sglang|ray)([:@][^/]*)?$" (.image | default "")) }}
{{- regexFind "^(.*/)?python(3[0-9.]*)?$" $program | default ($isShown | ternary "python3" "") }}
{{- end }}

{{/* Not empty if the exec gate would not work. */}}
{{- define "muster.cannotWrap" -}}
{{- $program := first (.command | default (list "")) }}
{{- $isPlain := regexMatch "(^|/)(busybox|alpine|ubuntu|debian|bash|cuda|nginx)([:@][^/]*)?$" (.image | default "") }}
{{- $mayHavePython := or (include "muster.pythonOf" .) (and (include "muster.shellOf" .) (not $isPlain)) }}
{{- if or (not .command) (hasPrefix "python2" (base $program)) (not $mayHavePython) }}true{{ end }}
{{- end }}

{{/* As JSON: a command that ends at once without the container's volumes and variables, or []. */}}
{{- define "muster.harmlessCommand" -}}
{{- $program := first (.command | default (list "")) }}
{{- $shell := include "muster.shellOf" . }}
{{- $command := empty $shell | ternary (list (include "muster.pythonOf" .) "-V") (list $shell "-c" "exit 0") }}
{{- $isThere := not (empty (first $command)) }}
{{- if hasPrefix "/" (first $command) }}
  {{- range .volumeMounts }}
    {{- $isThere = and $isThere (not (hasPrefix (print (trimSuffix "/" .mountPath) "/") (print (first $command) "/"))) }}
  {{- end }}
{{- else }}
  {{- $isThere = and $isThere (not (regexMatch "[/$]" $program)) }}
  {{- range .env }}{{ $isThere = and $isThere (ne .name "PATH") }}{{ end }}
{{- end }}
{{- $isThere | ternary $command list | toJson }}
{{- end }}
