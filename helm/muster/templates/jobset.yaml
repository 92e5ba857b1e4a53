{{- if eq .Values.kind "JobSet" }}
{{- $own := deepCopy (.Values.workload.spec | default dict) }}
{{- $job := include "muster.ownJobSpec" . | fromYaml }}
{{- if $job.podFailurePolicy }}
  {{- $rule := dict "name" "muster_workers" "action" "FailJobSet" "onJobFailureReasons" (list "PodFailurePolicy") "targetReplicatedJobs" (list "workers") }}
  {{- $_ := set $own.failurePolicy "rules" (prepend ($own.failurePolicy.rules | default list) $rule) }}
{{- end }}
{{- if and (include "muster.hasRestarts" .Values.muster) (eq (toString ($own.failurePolicy).restartStrategy) "InPlaceRestart") }}
  {{- fail "failurePolicy.restartStrategy: InPlaceRestart and muster.restarts would both restart the group; remove one of them" }}
{{- end }}
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  {{- include "muster.workloadMetadata" . | nindent 2 }}
spec:
  {{- include "muster.workloadSpec" (list $own "replicatedJobs" "network" "coordinator") | nindent 2 }}
  replicatedJobs:
    - name: workers
      template:
        spec:
          completions: {{ int .Values.size }}
          parallelism: {{ int .Values.size }}
          {{- toYaml $job | nindent 10 }}
          template:
            {{- include "muster.trainerPod" . | nindent 12 }}
{{- end }}
