{{- if (.Values.injector).enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "muster.injector.clusterName" . | quote }}
  labels:
    {{- include "muster.injector.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, create]
{{- end }}
