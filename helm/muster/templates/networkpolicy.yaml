{{- if and .Values.networkPolicy.enabled (ne .Values.kind "none") }}
{{- $group := dict "matchLabels" (dict "muster/group" (include "muster.name" .)) | toJson }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "muster.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
spec:
  podSelector: {{ $group }}
  policyTypes: [Ingress, Egress]
  ingress:
    # Every port: NCCL and Gloo choose theirs at random.
    - from:
        - podSelector: {{ $group }}
    {{- with .Values.networkPolicy.scrapeFrom }}
    - from:
        {{- toYaml . | nindent 8 }}
      ports:
        - {protocol: TCP, port: {{ int (include "muster.ownSettings" $ | fromYaml).port }}}
    {{- end }}
    {{- with .Values.networkPolicy.ingress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  egress:
    - to:
        - podSelector: {{ $group }}
    # To any address: a node-local cache is not a pod.
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    {{- with .Values.networkPolicy.egress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
