{{- if eq .Values.kind "LeaderWorkerSet" }}
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  {{- include "muster.workloadMetadata" . | nindent 2 }}
spec:
  startupPolicy: LeaderCreated
  {{- include "muster.workloadSpec" (list . "startupPolicy" "networkConfig" "leaderWorkerTemplate") | nindent 2 }}
  leaderWorkerTemplate:
    size: {{ int .Values.size }}
    workerTemplate:
      {{- include "muster.trainerPod" . | nindent 6 }}
{{- end }}
