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
  # To leave a workload alone where a gate would keep its pods out, or could never open.
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
  # To know the secret paths, by which it tells the API server from other callers.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [get]
    resourceNames: [{{ include "muster.injector.clusterName" . | quote }}]
  # An old operator's definition drops the field that makes a container a sidecar.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
    resourceNames:
      {{- range $rule := include "muster.injector.rules" true | fromYamlArray }}
      {{- $group := first $rule.apiGroups }}
      {{- range $resource := contains "." $group | ternary $rule.resources list }}
      - {{ $resource }}.{{ $group }}
      {{- end }}
      {{- end }}
{{- end }}
