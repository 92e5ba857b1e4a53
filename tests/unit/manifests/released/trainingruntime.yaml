apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: torch
spec:
  mlPolicy:
    numNodes: 4
    torch:
      envInjection:
        targets:
          - jobName: node
            containerNames: [muster]
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: trainer
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      image: example.com/trainer:1
                      command: [torchrun, train.py]
                  volumes:
                    - name: muster-state
                      emptyDir:
                        medium: Memory
                        sizeLimit: 16Mi
                  initContainers:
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
                          cpu: 350m
                          memory: 128Mi
                        limits:
                          cpu: 350m
                          memory: 128Mi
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
                    muster/group: torch
