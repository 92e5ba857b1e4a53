{{/*
The `muster` values as they apply to one pod, as YAML, by the rules in sidecar/manifests/plan.py.
Takes a dict of name, namespace, muster, the pod's spec and the workload's jobSpec. It adds `trainers`
(their places among the containers), `launches`, and a `warning` if an option cannot be had.
*/}}
{{- define "muster.settings" -}}
{{- $muster := deepCopy .muster }}
{{- $trainers := list }}
{{- range $index, $each := .spec.containers }}
  {{- if or (not $index) (.resources).claims (include "muster.devices" .) }}{{ $trainers = append $trainers $index }}{{ end }}
{{- end }}
{{- if and (include "muster.hasRestarts" $muster) (or (rest $trainers) (.jobSpec).maxFailedIndexes) }}
  {{- $why := rest $trainers | empty | ternary "maxFailedIndexes lets some ranks fail for good" "the pod has a second trainer" }}
  {{- $muster = set (omit $muster "restarts" "fatalExitCodes" "stopGrace" "onStall") "warning" (print $why ", so it is gated without restarts.") }}
{{- end }}
{{- $needing := include "muster.hasRestarts" $muster | empty | ternary "" "restarts" }}
{{- range list "checks" "agree" "stallAfter" "diagnose" }}{{ if get $muster . }}{{ $needing = $needing | default . }}{{ end }}{{ end }}
{{- if and $needing (not (or $muster.gate $muster.checks $muster.agree)) (include "muster.cannotWrap" (first .spec.containers)) }}
  {{- $muster = omit $muster "restarts" "fatalExitCodes" "stopGrace" "diagnose" "stallAfter" "progressFile" "onStall" }}
  {{- $_ := set $muster "warning" (printf "the trainer has no command, or shows no Python, so it is gated without %s." $needing) }}
  {{- $needing = "" }}
{{- end }}
{{- $gate := $muster.gate | default (empty $needing | ternary "init" "exec") }}
{{- if and $needing (ne $gate "exec") }}
  {{- fail (printf "muster.%s: needs the exec gate, not %v; leave muster.gate out" $needing $gate) }}
{{- end }}
{{- /* Under hostNetwork the port is the node's, so each workload gets one of its own. */}}
{{- $hostPort := add 24000 (mod (printf "%s/%s" (.namespace | default "") .name | adler32sum) 5000) }}
{{- $_ := set $muster "port" ($muster.port | default (empty .spec.hostNetwork | ternary 7411 $hostPort)) }}
{{- set (set (set $muster "gate" $gate) "trainers" $trainers) "launches" (eq $gate "exec") | toYaml }}
{{- end }}

{{/* Takes the `muster` values, and gives the sidecar's variables for them. */}}
{{- define "muster.optionVariables" -}}
{{- if and .fatalExitCodes (not (include "muster.hasRestarts" .)) }}
  {{- fail "muster.fatalExitCodes: nothing is restarted without muster.restarts; set that too" }}
{{- end }}
{{- if and .progressFile (not .stallAfter) }}
  {{- fail "muster.progressFile: nothing watches it without muster.stallAfter; set that too" }}
{{- end }}
{{- if and (eq (toString .onStall) "restart") (not (and .stallAfter (include "muster.hasRestarts" .))) }}
  {{- fail "muster.onStall: restart needs muster.stallAfter and muster.restarts; set both" }}
{{- end }}
{{- range concat (.checks | default list) (.agree | default list) }}
  {{- if contains "\n" (trim .) }}
    {{- fail (printf "muster.checks and muster.agree: %q must be one line; join them with && or ;" .) }}
  {{- end }}
{{- end }}
{{- $codes := list }}
{{- range .fatalExitCodes }}
  {{- $ends := splitList "-" (toString .) }}
  {{- if or (lt (int (first $ends)) 1) (gt (int (last $ends)) 255) (gt (int (first $ends)) (int (last $ends))) }}
    {{- fail (printf "muster.fatalExitCodes: %v is not a failure's exit code; list numbers from 1 to 255, as in [2, 64-78]" .) }}
  {{- end }}
  {{- $codes = append $codes . }}
{{- end }}
{{- /* YAML reads a bare `off` as false. */}}
{{- $preflight := kindIs "bool" .preflight | ternary "off" .preflight }}
{{- range list
  (list "LISTEN" (eq (int .port) 7411 | ternary "" (printf ":%d" (int .port))))
  (list "RESTARTS" .restarts) (list "FATAL_EXIT_CODES" (join "," $codes)) (list "STOP_GRACE" .stopGrace)
  (list "DIAGNOSE" (.diagnose | default "")) (list "STALL_AFTER" .stallAfter)
  (list "PROGRESS_FILE" .progressFile) (list "ON_STALL" .onStall)
  (list "PREFLIGHT" $preflight) (list "CHECK" (join "\n" .checks)) (list "AGREE" (join "\n" .agree))
  (list "CHECK_TIMEOUT" .checkTimeout) (list "EXPECT_PORT" (join "\n" .expectPorts)) }}
  {{- if and (not (kindIs "invalid" (last .))) (toString (last .)) }}
{{- /* The kubelet would expand $(NAME), and turns $$ into $. */}}
- {name: MUSTER_{{ first . }}, value: {{ last . | toString | replace "$" "$$" | toJson }}}
  {{- end }}
{{- end }}
{{- end }}
