{{- if eq .Values.kind "Job" }}
{{- $own := include "muster.ownJobSpec" . | fromYaml }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "muster.workloadMetadata" . | nindent 2 }}
spec:
  completionMode: Indexed
  completions: {{ int .Values.size }}
  parallelism: {{ int .Values.size }}
  {{- include "muster.workloadSpec" (list $own "completionMode" "completions" "parallelism" "template") | nindent 2 }}
  template:
    {{- include "muster.trainerPod" . | nindent 4 }}
{{- end }}
