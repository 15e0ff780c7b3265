{{- if not .Values.existingSecret }}
{{- $name := include "aeroflight.name" . }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "aeroflight.labels" . | nindent 4 }}
data:
  {{- /* A new secret would end every login and every running query. */}}
  secret: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "secret" (randAlphaNum 64 | b64enc) | quote }}
{{- end }}
