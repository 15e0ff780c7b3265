# One address, for drivers.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "aeroflight.name" . }}
  labels: {{- include "aeroflight.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "aeroflight.selector" . | nindent 4 }}
  ports:
    - {name: flight, port: 50051, targetPort: flight}
---
# Every pod's address, for Trino, which spreads its splits over them.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "aeroflight.name" . }}-replicas
  labels: {{- include "aeroflight.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "aeroflight.selector" . | nindent 4 }}
  ports:
    - {name: flight, port: 50051, targetPort: flight}
    - {name: http, port: 9151, targetPort: http}
