{{- if eq .Values.kind "StatefulSet" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "muster.workloadMetadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.size }}
  serviceName: {{ include "muster.serviceName" (include "muster.name" .) | quote }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      muster/group: {{ include "muster.name" . | quote }}
  {{- include "muster.workloadSpec" (list .Values.workload.spec "replicas" "serviceName" "podManagementPolicy" "selector" "ordinals" "template") | nindent 2 }}
  template:
    {{- include "muster.trainerPod" . | nindent 4 }}
{{- end }}
