{{/* What the injector is sent, by API group. Takes whether the workload itself has the label. */}}
{{- define "muster.injector.rules" -}}
{{- $groups := dict
  "batch" (list "jobs" "cronjobs")
  "jobset.x-k8s.io" (list "jobsets")
  "leaderworkerset.x-k8s.io" (list "leaderworkersets")
  "kubeflow.org" (list "pytorchjobs" "tfjobs" "jaxjobs" "xgboostjobs" "paddlejobs" "mpijobs")
  "batch.volcano.sh" (list "jobs")
  "workload.codeflare.dev" (list "appwrappers")
}}
{{- if . }}
  {{- $_ := set $groups "apps" (list "statefulsets") }}
  {{- $_ := set $groups "trainer.kubeflow.org" (list "trainingruntimes" "clustertrainingruntimes") }}
{{- end }}
{{- range $group, $resources := $groups }}
- apiGroups: [{{ $group }}]
  apiVersions: ["*"]
  resources: {{ toJson $resources }}
  operations: [CREATE, UPDATE]
{{- end }}
{{- end }}
