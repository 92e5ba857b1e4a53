apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: train
spec:
  replicas: 4
  serviceName: peers
  selector:
    matchLabels: {app: train}
  template:
    metadata:
      labels: {app: train}
    spec:
      containers:
      - name: trainer
        image: example.com/trainer:1
        command:
        - torchrun
        - train.py
---
apiVersion: v1
kind: Service
metadata:
  name: peers
spec:
  clusterIP: None
  selector: {app: train}
