apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: train
spec:
  tfReplicaSpecs:
    PS:
      template: &pod
        spec:
          containers:
            - name: tensorflow
              image: example.com/trainer:1
              command: [python3, train.py]
    Worker: {replicas: 2, template: *pod}
    Chief: {template: *pod}
    Evaluator: {template: *pod}
