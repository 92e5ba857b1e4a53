{{- define "muster.injector.pod" -}}
{{- $name := include "muster.injector.name" . }}
{{- $image := required "muster.image: is not set; build and push the Muster image, and give its NAME:TAG" .Values.muster.image -}}
serviceAccountName: {{ quote $name }}
enableServiceLinks: false
nodeSelector: {kubernetes.io/os: linux}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "muster.injector.selector" . | nindent 8 }}
containers:
  - name: injector
    image: {{ quote $image }}
    {{- with .Values.muster.imagePullPolicy }}
    imagePullPolicy: {{ . }}
    {{- end }}
    args:
      - webhook
      - {{ printf "--image=%s" $image | quote }}
      - --port={{ int .Values.injector.port }}
      - --tls-dir=/etc/muster/tls
      - --assume=/etc/muster/assume/assume.json
      - --configuration={{ include "muster.injector.clusterName" . }}
      {{- include "muster.injector.defaults" . | trim | nindent 6 }}
    ports:
      - {name: https, containerPort: {{ int .Values.injector.port }}}
    readinessProbe:
      httpGet: {path: /healthz, port: https, scheme: HTTPS}
      periodSeconds: 2
      timeoutSeconds: 3
    # Reviews keep coming until every API server has seen the pod leave the Service.
    lifecycle:
      preStop:
        exec: {command: [sleep, "5"]}
    resources: {{ toJson .Values.injector.resources }}
    terminationMessagePolicy: FallbackToLogsOnError
    securityContext:
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
    volumeMounts:
      - {name: tls, mountPath: /etc/muster/tls, readOnly: true}
      - {name: assume, mountPath: /etc/muster/assume, readOnly: true}
volumes:
  - {name: tls, secret: {secretName: {{ quote $name }}}}
  - {name: assume, configMap: {name: {{ quote $name }}}}
{{- end }}
