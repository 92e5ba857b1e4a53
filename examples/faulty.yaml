# An ordinary PyTorch job that knows nothing of Muster. It needs no GPU.
# Rank 1 hangs for 90 seconds while it reads a batch, and later it crashes on a bad one.
apiVersion: v1
kind: Service
metadata:
  name: faulty
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {job-name: faulty}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: faulty
data:
  train.py: |
    import time
    import torch
    import torch.distributed as dist

    def read_batch(step):
        if dist.get_rank() == 1 and step == 3:
            time.sleep(90)
        if dist.get_rank() == 1 and step == 8:
            raise ValueError("a bad batch")
        return torch.ones(4)

    dist.init_process_group("gloo")
    for step in range(10):
        dist.all_reduce(read_batch(step))
        print("step", step, flush=True)
        time.sleep(1)
---
apiVersion: batch/v1
kind: Job
metadata:
  name: faulty
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      subdomain: faulty
      volumes:
        - {name: code, configMap: {name: faulty}}
        - {name: shm, emptyDir: {medium: Memory}}
      containers:
        - name: trainer
          image: pytorch/pytorch:2.13.0-cuda12.6-cudnn9-runtime
          command:
            - torchrun
            - --nnodes=2
            - --node-rank=$(JOB_COMPLETION_INDEX)
            - --master-addr=faulty-0.faulty
            - /app/train.py
          volumeMounts:
            - {name: code, mountPath: /app}
            - {name: shm, mountPath: /dev/shm}
