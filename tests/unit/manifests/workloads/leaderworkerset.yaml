apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: train
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 4
    leaderTemplate:
      spec:
        containers:
          - name: trainer
            image: example.com/trainer:1
            command: [torchrun, train.py]
    workerTemplate:
      spec:
        containers:
          - name: trainer
            image: example.com/trainer:1
            command: [torchrun, train.py]
