{{- /* A JobSet's or LeaderWorkerSet's operator makes its Service. */}}
{{- if has .Values.kind (list "Job" "StatefulSet") }}
{{ include "muster.service" (dict "name" (include "muster.name" .) "namespace" .Release.Namespace) }}
{{- end }}
