{{/* The values for restarts, stalls and preflight. Each template takes the `muster` values. */}}

{{- define "muster.gate" -}}
{{- $needing := include "muster.hasRestarts" . | empty | ternary "" "restarts" }}
{{- $needing = $needing | default (empty .checks | ternary "" "checks") | default (empty .agree | ternary "" "agree") }}
{{- $needing = $needing | default (empty .stallAfter | ternary "" "stallAfter") | default (empty .diagnose | ternary "" "diagnose") }}
{{- $gate := .gate | default (empty $needing | ternary "init" "exec") }}
{{- if and $needing (ne $gate "exec") }}
  {{- fail (printf "muster.%s: needs the exec gate, not %v; leave muster.gate out" $needing $gate) }}
{{- end }}
{{- $gate }}
{{- end }}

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
