# Rank 1 hangs in the first attempt. Muster names it and restarts the group, which then completes.
apiVersion: batch/v1
kind: Job
metadata:
  name: hang
  annotations:
    muster/stall-after: "5"
    muster/on-stall: restart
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

              def read_batch():
                  time.sleep(3600)

              def wait_for_the_others():
                  time.sleep(3600)

              print("attempt", os.environ["MUSTER_ATTEMPT"])
              if os.environ["MUSTER_ATTEMPT"] == "0":
                  if os.environ["NODE_RANK"] == "1":
                      read_batch()
                  wait_for_the_others()
