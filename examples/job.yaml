# Three pods that start together. `muster inject` adds the sidecar, the gate and a Service.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: python:3.12-slim
          command: [sh, -c, 'echo "rank $JOB_COMPLETION_INDEX started at $(date +%T.%N)"']
