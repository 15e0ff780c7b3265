apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "aeroflight.name" . }}
  labels: {{- include "aeroflight.labels" . | nindent 4 }}
{{- $files := dict }}
{{- range $name, $text := .Values.catalogs }}
{{- $_ := set $files (printf "%s.properties" $name) $text }}
{{- end }}
{{- with .Values.users.rules }}
{{- $_ := set $files "rules.json" (toPrettyJson .) }}
{{- end }}
data: {{- toYaml $files | nindent 2 }}
{{- if not .Values.definitions.existingConfigMap }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "aeroflight.name" . }}-tables
  labels: {{- include "aeroflight.labels" . | nindent 4 }}
data: {{- toYaml .Values.definitions.files | nindent 2 }}
{{- end }}
