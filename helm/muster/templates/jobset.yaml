{{- if eq .Values.kind "JobSet" }}
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  {{- include "muster.workloadMetadata" . | nindent 2 }}
spec:
  {{- include "muster.workloadSpec" (list . "replicatedJobs" "network" "coordinator") | nindent 2 }}
  replicatedJobs:
    - name: workers
      template:
        spec:
          completions: {{ int .Values.size }}
          parallelism: {{ int .Values.size }}
          backoffLimit: 0
          template:
            {{- include "muster.trainerPod" . | nindent 12 }}
{{- end }}
