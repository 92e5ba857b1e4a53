apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: train
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 4
    leaderTemplate:
      spec:
        containers:
          - name: trainer
            image: example.com/trainer:1
            command: [torchrun, train.py]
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
              - name: GROUP_INDEX
                valueFrom:
                  fieldRef:
                    fieldPath: "metadata.labels['leaderworkerset.sigs.k8s.io/group-index']"
              - name: MUSTER_PEERS
                value: "train-$(GROUP_INDEX).train,train-$(GROUP_INDEX)-{1..3}.train"
              - name: MUSTER_SIZE
                value: "4"
              - name: MUSTER_RANK
                valueFrom:
                  fieldRef:
                    fieldPath: "metadata.labels['leaderworkerset.sigs.k8s.io/worker-index']"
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
      metadata:
        labels:
          muster/group: train
    workerTemplate:
      spec:
        containers:
          - name: trainer
            image: example.com/trainer:1
            command: [torchrun, train.py]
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
              - name: GROUP_INDEX
                valueFrom:
                  fieldRef:
                    fieldPath: "metadata.labels['leaderworkerset.sigs.k8s.io/group-index']"
              - name: MUSTER_PEERS
                value: "train-$(GROUP_INDEX).train,train-$(GROUP_INDEX)-{1..3}.train"
              - name: MUSTER_SIZE
                value: "4"
              - name: MUSTER_RANK
                valueFrom:
                  fieldRef:
                    fieldPath: "metadata.labels['leaderworkerset.sigs.k8s.io/worker-index']"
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
      metadata:
        labels:
          muster/group: train
