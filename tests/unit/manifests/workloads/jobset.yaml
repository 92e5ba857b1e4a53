apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
spec:
  replicatedJobs:
    - name: driver
      template:
        spec:
          template: &pod
            spec:
              restartPolicy: Never
              containers:
                - name: trainer
                  image: example.com/trainer:1
                  command: [torchrun, train.py]
    - name: workers
      template:
        spec:
          completions: 3
          parallelism: 3
          template: *pod
