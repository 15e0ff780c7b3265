# Aerospike, the gateway and Trino on one machine, to try them out. Anyone on the machine may
# read and write, and nothing is kept.
#   docker compose -f deploy/compose/compose.yaml up --build --wait
#   docker compose -f deploy/compose/compose.yaml exec trino trino --catalog aerospike --schema test
name: aeroflight

services:
  aerospike:
    image: aerospike/aerospike-server:8.1.0.3
    ulimits:
      nofile: 65536

  gateway:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
      target: gateway
    depends_on: [aerospike]
    environment:
      AEROFLIGHT_HOSTS: aerospike:3000
      AEROFLIGHT_ALLOW_ANONYMOUS: "true"
      AEROFLIGHT_ALLOW_WRITES: "true"
      AEROFLIGHT_PROPERTY: aerospike.clientpolicy.failIfNotConnected=false
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:9151:9151
    read_only: true
    volumes:
      - /tmp
    cap_drop: [ALL]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, /usr/local/bin/aeroflight, sql, SHOW SCHEMAS]
      interval: 1m
      start_period: 2m
      start_interval: 2s

  trino:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
      target: trino
    depends_on:
      gateway:
        condition: service_healthy
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ./aerospike.properties:/etc/trino/catalog/aerospike.properties:ro
