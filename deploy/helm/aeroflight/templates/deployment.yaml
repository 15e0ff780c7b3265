{{- include "aeroflight.validate" . }}
{{- $name := include "aeroflight.name" . }}
{{- $pauseSeconds := 5 }}
{{- $secrets := dict "passwords" .Values.users.passwordSecret "jwt" .Values.users.jwt.keySecret "tls" .Values.tls.secret "client-ca" .Values.tls.clientCaSecret }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "aeroflight.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if gt (int .Values.replicas) 1 }}
  strategy:
    rollingUpdate:
      # An extra pod would take the total past the cap on scans.
      maxSurge: 0
      maxUnavailable: 1
  {{- end }}
  selector:
    matchLabels: {{- include "aeroflight.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "aeroflight.labels" . | nindent 8 }}
      annotations:
        {{- /* Catalog files are read only at the start, so a change must replace the pods. */}}
        {{- $ours := dict "checksum/catalogs" (toJson .Values.catalogs | sha256sum) "prometheus.io/scrape" "true" "prometheus.io/port" "9151" }}
        {{- merge (dict) .Values.podAnnotations $ours | toYaml | nindent 8 }}
    spec:
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ . | quote }}
      {{- end }}
      automountServiceAccountToken: false
      # A Service named aeroflight would add variables that begin like the gateway's own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add $pauseSeconds .Values.drainSeconds 5 }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: gateway
          image: "{{ required "set image.repository to where you pushed the image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          env:
            - name: AEROFLIGHT_SECRET
              valueFrom:
                secretKeyRef:
                  name: {{ .Values.existingSecret | default $name | quote }}
                  key: secret
            {{- range $variable, $value := include "aeroflight.settings" . | fromYaml }}
            {{- if $value }}
            - name: {{ $variable }}
              value: {{ quote $value }}
            {{- end }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            - name: flight
              containerPort: 50051
            - name: http
              containerPort: 9151
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Lets the Services forget the pod before it stops taking calls.
            preStop:
              sleep:
                seconds: {{ $pauseSeconds }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: spill, mountPath: /tmp}
            - {name: config, mountPath: /etc/aeroflight/config, readOnly: true}
            - {name: tables, mountPath: /etc/aeroflight/tables, readOnly: true}
            {{- range $folder, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $folder }}, mountPath: /etc/aeroflight/{{ $folder }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: spill
          emptyDir:
            sizeLimit: {{ .Values.spillSize | quote }}
        - name: config
          configMap:
            name: {{ $name }}
        - name: tables
          configMap:
            name: {{ .Values.definitions.existingConfigMap | default (printf "%s-tables" $name) | quote }}
        {{- range $folder, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $folder }}
          secret:
            secretName: {{ quote $secret }}
            defaultMode: 0440
        {{- end }}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "aeroflight.selector" . | nindent 14 }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
