apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: train
spec:
  replicas: 4
  serviceName: peers
  selector:
    matchLabels: {app: train}
  template:
    metadata:
      labels: {app: train, muster/group: train}
    spec:
      containers:
      - name: trainer
        image: example.com/trainer:1
        command:
        - python3
        - /run/muster/muster-wait.py
        - --timeout
        - "0"
        - "--"
        - torchrun
        - train.py
        volumeMounts:
          - name: muster-state
            mountPath: /run/muster
            readOnly: true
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
              value: "train-{rank}.peers"
            - name: MUSTER_SIZE
              value: "4"
            - name: MUSTER_BEYOND_ROSTER
              value: pass
            - name: MUSTER_RANK
              valueFrom:
                fieldRef:
                  fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"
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
  podManagementPolicy: Parallel
---
apiVersion: v1
kind: Service
metadata:
  name: peers
spec:
  clusterIP: None
  selector: {app: train}
  publishNotReadyAddresses: true
