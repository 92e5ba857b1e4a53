{{- define "parent.pod" -}}
spec:
  restartPolicy: Never
  containers:
    - name: trainer
      image: example.com/trainer:1
      command: [torchrun, train.py]
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    {{- include "muster.podTemplate" (dict
          "kind" "Job" "name" .Release.Name "size" 4 "retries" true "muster" .Values.muster.muster
          "template" (include "parent.pod" . | fromYaml)) | nindent 4 }}
---
{{ include "muster.service" (dict "name" .Release.Name) }}
