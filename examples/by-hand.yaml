# What `muster inject` makes of a four-pod Job. Change the name and size everywhere, then run
# `muster lint`.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  template:
    metadata:
      labels: {muster/group: train}
    spec:
      restartPolicy: Never
      subdomain: muster-train
      volumes:
        - name: muster-state
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        - name: muster-runtime # Muster's own Python, so that your image needs none.
          emptyDir: {}
      initContainers:
        - name: muster
          image: registry.example.com/muster:0.3.0
          restartPolicy: Always
          args: [serve]
          env:
            - {name: MUSTER_PEERS, value: "train-{rank}.muster-train"}
            - {name: MUSTER_SIZE, value: "4"}
            - {name: MUSTER_BEYOND_ROSTER, value: pass}
            - name: MUSTER_RANK
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
            - name: MUSTER_RUN_ID
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"}
            - {name: MUSTER_STATE_DIR, value: /run/muster}
            - {name: MUSTER_NEEDS_WAITER, value: "true"}
            - {name: MUSTER_EXPLAIN_AFTER, value: "30"}
            - {name: MUSTER_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            - {name: MUSTER_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          ports: [{name: muster, containerPort: 7411}]
          lifecycle:
            preStop: {exec: {command: [touch, /run/muster/leaving]}}
            postStart: {exec: {command: [/opt/muster/provide]}}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: muster-state, mountPath: /run/muster}
            - {name: muster-runtime, mountPath: /run/muster-runtime}
          livenessProbe: # Puts the summary in the pod's Events, and never restarts anything.
            httpGet: {path: /v1/events, port: 7411}
            initialDelaySeconds: 10
            periodSeconds: 5
            timeoutSeconds: 30
            failureThreshold: 31536000
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
        - name: muster-wait # The gate. It runs in the trainer's image, which is thus pulled first.
          image: python:3.12-slim
          command: [/run/muster/wait, --timeout, "600"]
          workingDir: /
          volumeMounts: &read-only
            - {name: muster-state, mountPath: /run/muster, readOnly: true}
            - {name: muster-runtime, mountPath: /run/muster-runtime, readOnly: true}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        - name: trainer
          image: python:3.12-slim
          # The words up to `--` watch the trainer, so that a crash or a hang is named.
          command: [/run/muster/wait, --timeout, "600", --after-init, --no-launch-env, --, echo, started]
          volumeMounts: *read-only
---
apiVersion: v1
kind: Service
metadata:
  name: muster-train
  labels: {muster/group: train}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {muster/group: train}
  ports: [{name: muster, port: 7411}]
