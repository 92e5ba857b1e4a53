apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: ExitCode
      template:
        spec:
          containers:
            - name: pytorch
              image: example.com/trainer:1
              command: [python3, /run/muster/muster-wait.py, --timeout, "600", "--", torchrun, train.py]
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
                  value: "train-master-0,train-worker-{0..2}"
                - name: MUSTER_SIZE
                  value: "4"
                - name: MUSTER_BEYOND_ROSTER
                  value: pass
                - name: MUSTER_RANK
                  valueFrom:
                    fieldRef:
                      fieldPath: "metadata.labels['training.kubeflow.org/replica-index']"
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
    Worker:
      replicas: 3
      restartPolicy: ExitCode
      template:
        spec:
          containers:
            - name: pytorch
              image: example.com/trainer:1
              command: [python3, /run/muster/muster-wait.py, --timeout, "600", "--", torchrun, train.py]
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
                  value: "train-master-0,train-worker-{0..2}"
                - name: MUSTER_SIZE
                  value: "4"
                - name: MUSTER_BEYOND_ROSTER
                  value: pass
                - name: MUSTER_HOSTNAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.name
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
