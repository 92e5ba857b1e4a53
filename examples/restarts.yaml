# Rank 1 crashes in the first attempt. Every rank is stopped, and the second attempt completes.
apiVersion: batch/v1
kind: Job
metadata:
  name: flaky
  annotations:
    muster/restarts: "3"
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    spec:
      restartPolicy: Never
      volumes:
        - {name: shm, emptyDir: {medium: Memory}}
      containers:
        - name: trainer
          image: python:3.12-slim
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
          command:
            - python3
            - -c
            - |
              import os, time
              rank, attempt = os.environ["NODE_RANK"], os.environ["MUSTER_ATTEMPT"]
              print(f"rank {rank} starts attempt {attempt}", flush=True)
              time.sleep(1)
              if (rank, attempt) == ("1", "0"):
                  raise SystemExit("a bad batch")
              time.sleep(60 if attempt == "0" else 0)
