# Nightly fine-tuning.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 4  # one pod for each node
  parallelism: 4
  backoffLimit: 16
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: example.com/trainer:1
          command: [python3, /run/muster/muster-wait.py, --timeout, "600", "--", torchrun, train.py]
          volumeMounts:
            - name: muster-state
              mountPath: /run/muster
              readOnly: true
      subdomain: muster-train
      volumes:
        - name: muster-state
          emptyDir:
            medium: Memory
            sizeLimit: 16Mi
      initContainers:
        - name: muster-copy
          image: "example.com/muster:1"
          command: [cp, /opt/muster/muster-wait.py, /run/muster]
          volumeMounts:
            - name: muster-state
              mountPath: /run/muster
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
        - name: muster
          image: "example.com/muster:1"
          env:
            - name: MUSTER_PEERS
              value: "train-{rank}.muster-train"
            - name: MUSTER_SIZE
              value: "4"
            - name: MUSTER_BEYOND_ROSTER
              value: pass
            - name: MUSTER_RANK
              valueFrom:
                fieldRef:
                  fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"
            - name: MUSTER_RUN_ID
              valueFrom:
                fieldRef:
                  fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"
            - name: MUSTER_STATE_DIR
              value: /run/muster
            - name: MUSTER_NEEDS_WAITER
              value: "true"
            - name: MUSTER_POD_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.uid
            - name: MUSTER_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: MUSTER_RESTARTS
              value: "3"
          restartPolicy: Always
          args: [serve]
          ports:
            - name: muster
              containerPort: 7411
          lifecycle:
            preStop:
              exec:
                command: [touch, /run/muster/leaving]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: muster-state
              mountPath: /run/muster
          livenessProbe:
            exec:
              command:
                - python3
                - "-IS"
                - /opt/muster/muster-wait.py
                - --explain
                - --state-dir
                - /run/muster
            initialDelaySeconds: 5
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 31536000
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
    metadata:
      labels:
        muster/group: train
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      - action: FailJob
        onExitCodes:
          containerName: trainer
          operator: NotIn
          values: [128, 137, 143, 255]
---
apiVersion: v1
kind: Service
metadata:
  name: muster-train
  labels:
    muster/group: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    muster/group: train
  ports:
    - name: muster
      port: 7411
