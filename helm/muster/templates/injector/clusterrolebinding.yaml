{{- if (.Values.injector).enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "muster.injector.clusterName" . | quote }}
  labels:
    {{- include "muster.injector.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "muster.injector.clusterName" . | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "muster.injector.name" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
