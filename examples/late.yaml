# Rank 2 needs twenty seconds longer than the others, as if it were downloading data.
apiVersion: batch/v1
kind: Job
metadata:
  name: late
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      initContainers:
        - name: download
          image: python:3.12-slim
          command: [sh, -c, '[ "$JOB_COMPLETION_INDEX" != 2 ] || sleep 20']
      containers:
        - name: trainer
          image: python:3.12-slim
          command: [sh, -c, 'echo "rank $JOB_COMPLETION_INDEX started at $(date +%T)"']
          resources:
            requests: {cpu: 100m}
