apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: train
spec:
  schedulerName: volcano
  plugins:
    svc: []
  tasks:
    - name: worker
      replicas: 3
      template: &pod
        spec:
          restartPolicy: Never
          containers:
            - name: trainer
              image: example.com/trainer:1
              command: [torchrun, train.py]
    - name: master
      replicas: 1
      template: *pod
