apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: train
spec:
  mpiReplicaSpecs:
    Launcher:
      template:
        spec:
          containers:
            - name: launcher
              image: example.com/trainer:1
              command: [mpirun, python3, train.py]
    Worker:
      replicas: 3
      template:
        spec:
          containers:
            - name: worker
              image: example.com/trainer:1
              command: [/usr/sbin/sshd, -De, -p, "2200"]
