{{- if eq .Values.kind "JobSet" }}
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  {{- include "muster.workloadMetadata" . | nindent 2 }}
spec:
  {{- $own := include "muster.jobSetPolicy" (dict "muster" (include "muster.ownOptions" . | fromYaml) "spec" .Values.workload.spec) | fromYaml }}
  {{- include "muster.workloadSpec" (list (dict "Values" (dict "workload" (dict "spec" $own))) "replicatedJobs" "network" "coordinator") | nindent 2 }}
  replicatedJobs:
    - name: workers
      template:
        spec:
          completions: {{ int .Values.size }}
          parallelism: {{ int .Values.size }}
          {{- include "muster.ownJobSpec" . | nindent 10 }}
          template:
            {{- include "muster.trainerPod" . | nindent 12 }}
{{- end }}
