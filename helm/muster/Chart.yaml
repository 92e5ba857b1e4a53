apiVersion: v2
name: muster
description: Runs a multi-pod job whose trainers start together, once every pod can reach the others
type: application
version: 0.3.0
appVersion: "0.3.0"
# Native sidecars are on by default from 1.29.
kubeVersion: ">=1.29.0-0"
keywords: [distributed-training, pytorch, readiness, sidecar]
