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
        - torchrun
        - train.py
      volumes:
        - name: muster-state
          emptyDir:
            medium: Memory
            sizeLimit: 16Mi
      initContainers:
        - name: muster-pull
          image: "example.com/trainer:1"
          command: [sh, "-c", "exit 0"]
          workingDir: /
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          resources:
            requests:
              cpu: 100m
              memory: 32Mi
            limits:
              cpu: 100m
              memory: 32Mi
        - name: muster
          image: "example.com/muster:0"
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
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: muster-state
              mountPath: /run/muster
          env:
            - name: MUSTER_PEERS
              value: "train-{rank}.peers"
            - name: MUSTER_SIZE
              value: "4"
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
          resources:
            requests:
              cpu: 250m
              memory: 96Mi
            limits:
              cpu: 250m
              memory: 96Mi
        - name: muster-wait
          image: "example.com/muster:0"
          args: [wait, --state-dir, /run/muster, --timeout, "600"]
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: muster-state
              mountPath: /run/muster
              readOnly: true
          resources:
            requests:
              cpu: 100m
              memory: 32Mi
            limits:
              cpu: 100m
              memory: 32Mi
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
