{{- if eq .Values.kind "Job" }}
{{- $own := .Values.workload.spec | default dict }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "muster.workloadMetadata" . | nindent 2 }}
spec:
  completionMode: Indexed
  completions: {{ int .Values.size }}
  parallelism: {{ int .Values.size }}
  {{- if not (or (hasKey $own "backoffLimit") (hasKey $own "backoffLimitPerIndex")) }}
  backoffLimit: 0
  {{- end }}
  {{- include "muster.workloadSpec" (list . "completionMode" "completions" "parallelism" "template") | nindent 2 }}
  template:
    {{- include "muster.trainerPod" . | nindent 4 }}
{{- end }}
