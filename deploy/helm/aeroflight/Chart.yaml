apiVersion: v2
name: aeroflight
description: An Arrow Flight SQL gateway for Aerospike
version: 0.1.0
appVersion: 0.1.0
# The image has no shell, so the pause before shutdown needs Kubernetes' own sleep action.
kubeVersion: ">=1.30.0-0"
