{{/*
The `muster` values as they apply to one pod, as YAML, by the rules in sidecar/manifests/plan.py.
Takes a dict of name, namespace, muster, jobSpec, and the pod's metadata and spec. An option that
the pod cannot have is left out, and `warning` says so.
*/}}
{{- define "muster.settings" -}}
{{- $trainers := list }}
{{- $lacksCommand := false }}
{{- $accelerators := 0 }}
{{- $disk := 0 }}
{{- range $index, $container := .spec.containers }}
  {{- $isTrainer := or (not $index) (.resources).claims }}
  {{- range $name, $count := mergeOverwrite dict ((.resources).requests | default dict) ((.resources).limits | default dict) }}
    {{- $isTrainer = or $isTrainer (and (contains "/" $name) (ne (toString $count) "0")) }}
    {{- if regexMatch `/(gpu|mig-.+|tpu|gaudi|neuron|neurondevice|i915|xe|Ascend\w+)$` $name }}{{ $accelerators = add $accelerators $count }}{{ end }}
  {{- end }}
  {{- if $isTrainer }}{{ $trainers = append $trainers $index }}{{ $lacksCommand = or $lacksCommand (not .command) }}{{ end }}
  {{- $disk = add $disk (include "muster.amount" (list (get ((.resources).limits | default dict) "ephemeral-storage") "Mi")) }}
{{- end }}
{{- $hasDisk := or (not $disk) (ge $disk 64) }}
{{- $noWrapper := or (and $lacksCommand "a trainer has no command (copy the image's ENTRYPOINT into it)") (and (not $hasDisk) "the ephemeral-storage limit is under 64Mi") }}
{{- $noRestarts := or (and (rest $trainers) "the pod has a second trainer") (and (.jobSpec).maxFailedIndexes "maxFailedIndexes lets some ranks fail for good") }}

{{- $muster := set (deepCopy .muster) "gate" (.muster.gate | default "init") }}
{{- $isPlain := has $muster.gate (list "probe" "none") }}
{{- $why := or $noWrapper (and $isPlain (printf "the %s gate leaves the trainer's command alone" $muster.gate)) }}
{{- $lost := concat (list "restarts" "fatalExitCodes" "stopGrace" "onStall") (empty $why | ternary list (list "diagnose" "stallAfter" "progressFile" "checks" "agree")) }}
{{- range $name := or $why (and $noRestarts (include "muster.hasRestarts" $muster)) | empty | ternary list $lost }}
  {{- if not (has (toJson (get $muster $name)) (list `""` "null" "false" "[]")) }}
    {{- $_ := set (unset $muster $name) "warning" ($muster.warning | default (printf "%s, so Muster runs without muster.%s" (or $why $noRestarts) $name)) }}
  {{- end }}
{{- end }}

{{- $isAsked := or (include "muster.hasRestarts" $muster) $muster.diagnose $muster.stallAfter }}
{{- /* A mesh's proxy may not run beside an init container, and preflight must see the trainer's. */}}
{{- $hasMesh := regexMatch `"(sidecar.istio.io/inject":"true|linkerd.io/inject":"enabled)"` (toJson .metadata) }}
{{- if or $muster.checks $muster.agree (and $isAsked (not .muster.gate) (or $hasMesh (eq (toString $muster.preflight) "strict"))) }}
  {{- $_ := set $muster "gate" "exec" }}
{{- else if and $noWrapper (eq $muster.gate "exec") }}
  {{- $_ := set (set $muster "gate" "init") "warning" (print $noWrapper ", so it gets the init gate") }}
{{- end }}
{{- $launches := or $isAsked (eq $muster.gate "exec") | empty | not }}
{{- $memory := include "muster.amount" (list (or (((first .spec.containers).resources).limits).memory ((.spec.resources).limits).memory) "Mi") | int }}
{{- $unwatched := or $noWrapper (and $memory (lt $memory 256) "the trainer's memory limit is under 256Mi (set muster.diagnose to true to watch it anyway)") }}
{{- $watches := and (not $launches) (not $isPlain) (not (kindIs "bool" $muster.diagnose)) }}
{{- if and $watches $unwatched }}{{ $_ := merge $muster (dict "warning" (print $unwatched ", so Muster does not watch the trainer")) }}{{ end }}

{{- /* Under hostNetwork the port is the node's, so each workload gets one of its own. */}}
{{- $hostPort := add 24000 (mod (printf "%s/%s" (.namespace | default "") .name | adler32sum) 5000) }}
{{- $_ := set $muster "port" ($muster.port | default (empty .spec.hostNetwork | ternary 7411 $hostPort)) }}
{{- if and (include "muster.hasRestarts" $muster) (kindIs "invalid" $muster.stopGrace) (hasKey .spec "terminationGracePeriodSeconds") }}
  {{- $_ := set $muster "stopGrace" (min .spec.terminationGracePeriodSeconds 99999) }}
{{- end }}
{{- merge $muster (dict "trainers" $trainers "accelerators" $accelerators "launches" $launches "wraps" (or $launches (and $watches (not $unwatched)))
  "pulls" (and (eq $muster.gate "init") $hasDisk (ne (toString $muster.prePull) "false"))) | toYaml }}
{{- end }}

{{/* Takes those settings, and gives the sidecar's variables for them. */}}
{{- define "muster.optionVariables" -}}
{{- /* YAML reads a bare `off` as false. */}}
{{- $preflight := kindIs "bool" .preflight | ternary "off" .preflight }}
{{- range list
  (list "LISTEN" (eq (int .port) 7411 | ternary "" (printf ":%d" (int .port))))
  (list "RESTARTS" .restarts) (list "FATAL_EXIT_CODES" (join "," .fatalExitCodes)) (list "STOP_GRACE" .stopGrace)
  (list "DIAGNOSE" .diagnose) (list "STALL_AFTER" .stallAfter) (list "PROGRESS_FILE" .progressFile) (list "ON_STALL" .onStall)
  (list "PREFLIGHT" $preflight) (list "CHECK" (join "\n" .checks)) (list "AGREE" (join "\n" .agree))
  (list "CHECK_TIMEOUT" .checkTimeout) (list "EXPECT_PORT" (join "\n" .expectPorts)) }}
  {{- if and (not (kindIs "invalid" (last .))) (toString (last .)) }}
{{- /* The kubelet would expand $(NAME), and turns $$ into $. */}}
- {name: MUSTER_{{ first . }}, value: {{ last . | toString | replace "$" "$$" | toJson }}}
  {{- end }}
{{- end }}
{{- range .env }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* Takes the group, and gives the waiter's flags as JSON, by the rules in sidecar/manifests/deadline.py. */}}
{{- define "muster.waiterFlags" -}}
{{- $hasRestarts := include "muster.hasRestarts" .muster }}
{{- $hasCondition := or .muster.checks .muster.agree (eq (toString .muster.preflight) "strict") }}
{{- range .muster.env }}{{ $hasCondition = or $hasCondition (has .name (list "MUSTER_REQUIRE" "MUSTER_CHECK" "MUSTER_AGREE")) }}{{ end }}
{{- $inPlace := or .trainer.restartPolicyRules (ne (.trainer.restartPolicy | default .spec.restartPolicy | default "") "Never") }}
{{- $action := or .muster.onTimeout (and $hasCondition "fail") (and (or .queued .retries $inPlace) (not $hasRestarts) "start") "" }}
{{- $timeout := or $hasRestarts (and .queued (ne $action "start")) | empty | ternary 600 2400 }}
{{- if not (kindIs "invalid" .muster.timeout) }}
  {{- /* A chosen time that looks like a default is marked, so that `muster inject` keeps it. */}}
  {{- $isMarked := and (has (int .muster.timeout) (list 600 2400)) (or $action (ne $timeout (int .muster.timeout))) }}
  {{- $timeout = int .muster.timeout }}
  {{- $action = or .muster.onTimeout (and (or $hasCondition $isMarked) "fail") "" }}
{{- end }}
{{- concat (list "--timeout" (toString $timeout)) (empty $action | ternary list (list "--on-timeout" $action)) | toJson }}
{{- end }}
