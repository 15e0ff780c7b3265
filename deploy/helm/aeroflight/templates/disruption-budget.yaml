{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "aeroflight.name" . }}
  labels: {{- include "aeroflight.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # While Aerospike is down no pod is ready, and that must not block the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "aeroflight.selector" . | nindent 6 }}
{{- end }}
