image:
  # Required. Build deploy/Dockerfile and push it to a registry of your own.
  repository: ""
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# They divide each catalog's caps on scans and writes, so change the count here and not by scaling.
replicas: 2

# Seed nodes of the catalog `aerospike`, as "host:port,host:port". Give this, catalogs, or both.
hosts: ""
# Further clusters, each the text of a .properties file under its catalog's name.
# Write passwords as ${ENV:NAME}, and supply NAME by envFrom.
catalogs: {}
# Properties of every catalog, such as aerospike.max-scans-per-node: 8
properties: {}

# Table definitions. Edits reach the running pods.
definitions:
  # JSON text, under file names that end in .json
  files: {}
  # Or the name of a ConfigMap that has such files.
  existingConfigMap: ""

# A Secret whose key `secret` seals tickets and tokens. Left empty, one is made at install and kept
# through upgrades. Set it if you deploy by `helm template`, which would make a new one each time.
existingSecret: ""

# Give at least one way to log in (a client authority counts), or allow anonymous callers.
users:
  # A Secret whose key `users.db` is a password file.
  passwordSecret: ""
  jwt:
    # A Secret whose key `jwt.key` is a PEM public key or a JWKS.
    keySecret: ""
    issuer: ""
    audience: ""
  # Who may read and write which tables: the rules file, as YAML.
  rules: {}
  allowAnonymous: false

tls:
  # A Secret of type kubernetes.io/tls.
  secret: ""
  # A Secret whose key `ca.crt` must have signed each client's certificate.
  clientCaSecret: ""

allowWrites: false
statementTimeout: ""
drainSeconds: 25
# For sorts, joins and aggregates. Keep it at about half of the container's limit.
memoryLimit: 2GiB
spillSize: 20Gi

resources:
  requests:
    cpu: "1"
    memory: 4Gi
  limits:
    memory: 4Gi

service:
  type: ClusterIP
  annotations: {}

# Any other AEROFLIGHT_ variable, as in a container's env.
env: []
envFrom: []
volumes: []
volumeMounts: []
podAnnotations: {}
serviceAccountName: ""
nodeSelector: {}
tolerations: []
affinity: {}
