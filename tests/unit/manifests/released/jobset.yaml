apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
spec:
  replicatedJobs:
    - name: driver
      template:
        spec:
          template: &pod
            spec:
              restartPolicy: Never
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
                    - name: JOBSET_UID
                      valueFrom:
                        fieldRef:
                          fieldPath: "metadata.labels['jobset.sigs.k8s.io/jobset-uid']"
                    - name: JOBSET_ATTEMPT
                      valueFrom:
                        fieldRef:
                          fieldPath: "metadata.labels['jobset.sigs.k8s.io/restart-attempt']"
                    - name: MUSTER_PEERS
                      value: "train-driver-0-0.train,train-workers-0-{0..2}.train"
                    - name: MUSTER_SIZE
                      value: "4"
                    - name: MUSTER_RANK
                      valueFrom:
                        fieldRef:
                          fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"
                    - name: MUSTER_RUN_ID
                      value: "$(JOBSET_UID)-$(JOBSET_ATTEMPT)"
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
    - name: workers
      template:
        spec:
          completions: 3
          parallelism: 3
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: trainer
                  image: "example.com/trainer:1"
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
                    - name: JOB_NAME
                      valueFrom:
                        fieldRef:
                          fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"
                    - name: JOB_INDEX
                      valueFrom:
                        fieldRef:
                          fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"
                    - name: JOBSET_UID
                      valueFrom:
                        fieldRef:
                          fieldPath: "metadata.labels['jobset.sigs.k8s.io/jobset-uid']"
                    - name: JOBSET_ATTEMPT
                      valueFrom:
                        fieldRef:
                          fieldPath: "metadata.labels['jobset.sigs.k8s.io/restart-attempt']"
                    - name: MUSTER_PEERS
                      value: "train-driver-0-0.train,train-workers-0-{0..2}.train"
                    - name: MUSTER_SIZE
                      value: "4"
                    - name: MUSTER_HOSTNAME
                      value: "$(JOB_NAME)-$(JOB_INDEX)"
                    - name: MUSTER_RUN_ID
                      value: "$(JOBSET_UID)-$(JOBSET_ATTEMPT)"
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
