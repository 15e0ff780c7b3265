{{/* Short enough to take a suffix within the 63 characters of a Service's name. */}}
{{- define "aeroflight.name" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- $name | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "aeroflight.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "aeroflight.labels" -}}
{{ include "aeroflight.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Refuses values with which every pod would fail to start, or would ignore a setting. */}}
{{- define "aeroflight.validate" -}}
{{- $users := .Values.users -}}
{{- if not (or .Values.hosts .Values.catalogs) -}}
{{- fail "name the Aerospike cluster: set hosts, or catalogs" -}}
{{- end -}}
{{- if not (or $users.passwordSecret $users.jwt.keySecret .Values.tls.clientCaSecret $users.allowAnonymous) -}}
{{- fail "say who may connect: set users.passwordSecret, users.jwt.keySecret, tls.clientCaSecret or users.allowAnonymous" -}}
{{- end -}}
{{- if and .Values.tls.clientCaSecret (not .Values.tls.secret) -}}
{{- fail "tls.clientCaSecret needs tls.secret" -}}
{{- end -}}
{{- if and (or $users.jwt.issuer $users.jwt.audience) (not $users.jwt.keySecret) -}}
{{- fail "users.jwt.issuer and users.jwt.audience need users.jwt.keySecret" -}}
{{- end -}}
{{- if and .Values.definitions.files .Values.definitions.existingConfigMap -}}
{{- fail "set definitions.files or definitions.existingConfigMap, not both" -}}
{{- end -}}
{{- end -}}

{{/* The gateway's variables as a YAML map, in which those to leave unset are empty. */}}
{{- define "aeroflight.settings" -}}
{{- $catalogs := list -}}
{{- range $name, $_ := .Values.catalogs -}}
{{- $catalogs = append $catalogs (printf "/etc/aeroflight/config/%s.properties" $name) -}}
{{- end -}}
{{- $properties := list -}}
{{- range $name, $value := .Values.properties -}}
{{- /* Helm would print a large number with an exponent. */ -}}
{{- $properties = append $properties (printf "%s=%s" $name (kindIs "string" $value | ternary $value (toJson $value))) -}}
{{- end -}}
{{- $users := .Values.users -}}
AEROFLIGHT_LISTEN: "0.0.0.0:50051"
AEROFLIGHT_HTTP_LISTEN: "0.0.0.0:9151"
AEROFLIGHT_LOG_FORMAT: json
AEROFLIGHT_REPLICAS: {{ .Values.replicas | quote }}
AEROFLIGHT_HOSTS: {{ .Values.hosts | quote }}
AEROFLIGHT_CATALOG: {{ join "," $catalogs | quote }}
AEROFLIGHT_PROPERTY: {{ join "\n" $properties | quote }}
AEROFLIGHT_TABLE_DESC_DIR: /etc/aeroflight/tables
AEROFLIGHT_ALLOW_WRITES: {{ .Values.allowWrites | quote }}
AEROFLIGHT_STATEMENT_TIMEOUT: {{ .Values.statementTimeout | quote }}
AEROFLIGHT_DRAIN_TIMEOUT: {{ .Values.drainSeconds }}s
AEROFLIGHT_MEMORY_LIMIT: {{ .Values.memoryLimit | quote }}
AEROFLIGHT_SPILL_DIR: /tmp
AEROFLIGHT_ALLOW_ANONYMOUS: {{ $users.allowAnonymous | quote }}
AEROFLIGHT_PASSWORD_FILE: {{ if $users.passwordSecret }}/etc/aeroflight/passwords/users.db{{ end }}
AEROFLIGHT_JWT_KEY: {{ if $users.jwt.keySecret }}/etc/aeroflight/jwt/jwt.key{{ end }}
AEROFLIGHT_JWT_ISSUER: {{ $users.jwt.issuer | quote }}
AEROFLIGHT_JWT_AUDIENCE: {{ $users.jwt.audience | quote }}
AEROFLIGHT_RULES_FILE: {{ if $users.rules }}/etc/aeroflight/config/rules.json{{ end }}
AEROFLIGHT_TLS_CERT: {{ if .Values.tls.secret }}/etc/aeroflight/tls/tls.crt{{ end }}
AEROFLIGHT_TLS_KEY: {{ if .Values.tls.secret }}/etc/aeroflight/tls/tls.key{{ end }}
AEROFLIGHT_TLS_CLIENT_CA: {{ if .Values.tls.clientCaSecret }}/etc/aeroflight/client-ca/ca.crt{{ end }}
{{- end -}}
