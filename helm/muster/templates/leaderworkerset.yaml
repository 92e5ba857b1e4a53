{{- if eq .Values.kind "LeaderWorkerSet" }}
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  {{- include "muster.workloadMetadata" . | nindent 2 }}
spec:
  startupPolicy: LeaderCreated
  {{- $spec := .Values.workload.spec | default dict }}
  {{- $own := deepCopy ($spec.leaderWorkerTemplate | default dict) }}
  {{- if include "muster.ownSettings" . | fromYaml | include "muster.fatalCodes" | fromJsonArray }}{{ $_ := set $own "restartPolicy" "None" }}{{ end }}
  {{- range $field := list "size" "leaderTemplate" "workerTemplate" }}
    {{- if hasKey $own $field }}
      {{- fail (printf "workload.spec.leaderWorkerTemplate.%s: the chart sets this from size, pod and trainer; remove it" $field) }}
    {{- end }}
  {{- end }}
  {{- include "muster.workloadSpec" (list (omit $spec "leaderWorkerTemplate") "startupPolicy" "networkConfig") | nindent 2 }}
  leaderWorkerTemplate:
    {{- with $own }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
    size: {{ int .Values.size }}
    workerTemplate:
      {{- include "muster.trainerPod" . | nindent 6 }}
{{- end }}
