# Three replicas over two clusters, with TLS, logins, rules and a definition.
image:
  repository: registry.example.com/aeroflight
replicas: 3

hosts: aerospike.aerospike.svc:3000
catalogs:
  archive: |
    aerospike.hostlist=archive.aerospike.svc:3000
    aerospike.clientpolicy.user=gateway
    aerospike.clientpolicy.password=${ENV:ARCHIVE_PASSWORD}
envFrom:
  - secretRef:
      name: aerospike-passwords
properties:
  aerospike.max-scans-per-node: 9
  aerospike.max-unindexed-scan-records: 500000000

definitions:
  files:
    users.json: |
      {
        "schemaName": "test",
        "tableName": "users",
        "primaryKey": "id",
        "columns": [{"name": "id", "type": "bigint"}, {"name": "name", "type": "varchar"}]
      }

tls:
  secret: aeroflight-tls
users:
  passwordSecret: aeroflight-users
  rules:
    admins: [ops]
    rules:
      - {user: "*", allow: read}
statementTimeout: 30m
