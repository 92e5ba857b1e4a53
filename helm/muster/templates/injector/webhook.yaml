{{- if (.Values.injector).enabled }}
{{- $injector := .Values.injector }}
{{- $issuer := ($injector.certManager).issuerRef }}
{{- $spared := concat (list "kube-system" "kube-public" "kube-node-lease" .Release.Namespace) ($injector.excludeNamespaces | default list) }}
{{- /* The injector serves only a caller who knows this word. An upgrade keeps it where it can. */}}
{{- $installed := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" (include "muster.injector.clusterName" .) }}
{{- $secret := toJson $installed.webhooks | regexFind "/inject/[a-z0-9]{40}" | trimPrefix "/inject/" | default (randAlphaNum 40 | lower) }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "muster.injector.clusterName" . | quote }}
  labels:
    {{- include "muster.injector.labels" . | nindent 4 }}
  {{- if $issuer }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "muster.injector.name" . }}
  {{- end }}
webhooks:
  {{- /* Selectors cannot say "or", so each place and value of the label has a webhook. */}}
  {{- range $value := list "true" "audit" }}
  {{- $isAudit := eq $value "audit" }}
  {{- range $place := list "namespace" "workload" }}
  {{- $isOwn := eq $place "workload" }}
  - name: {{ $place }}{{ ternary "-audit" "" $isAudit }}.injector.muster
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    timeoutSeconds: {{ int $injector.timeoutSeconds }}
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: {{ include "muster.injector.name" $ | quote }}
        namespace: {{ $.Release.Namespace | quote }}
        path: {{ ternary "/audit" "/inject" $isAudit }}/{{ $secret }}
      {{- if not $issuer }}
      caBundle: {{ get (include "muster.injector.tls" $ | fromYaml) "ca.crt" }}
      {{- end }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson $spared }}}
        {{- if not $isOwn }}
        - {key: muster/inject, operator: In, values: [{{ quote $value }}]}
        {{- end }}
        {{- range $injector.namespaceExpressions }}
        - {{ toJson . }}
        {{- end }}
    objectSelector:
      matchExpressions:
        {{- if $isOwn }}
        - {key: muster/inject, operator: In, values: [{{ quote $value }}]}
        {{- else }}
        - {key: muster/inject, operator: NotIn, values: ["true", audit]}
        {{- end }}
    rules:
      {{- include "muster.injector.rules" $isOwn | trim | nindent 6 }}
  {{- end }}
  {{- end }}
{{- end }}
