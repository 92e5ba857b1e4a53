{{- if eq .Values.kind "Job" }}
{{- $own := deepCopy (.Values.workload.spec | default dict) }}
{{- if not (or (hasKey $own "backoffLimit") (hasKey $own "backoffLimitPerIndex")) }}
  {{- $_ := set $own "backoffLimit" 0 }}
{{- end }}
{{- $trainer := (.Values.trainer | default dict).name | default "trainer" }}
{{- $own = include "muster.jobPolicy" (dict "size" .Values.size "muster" .Values.muster "trainer" $trainer "spec" $own) | fromYaml }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "muster.workloadMetadata" . | nindent 2 }}
spec:
  completionMode: Indexed
  completions: {{ int .Values.size }}
  parallelism: {{ int .Values.size }}
  {{- include "muster.workloadSpec" (list (dict "Values" (dict "workload" (dict "spec" $own))) "completionMode" "completions" "parallelism" "template") | nindent 2 }}
  template:
    {{- include "muster.trainerPod" . | nindent 4 }}
{{- end }}
