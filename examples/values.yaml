# helm install train helm/muster --values examples/values.yaml
size: 8
muster:
  image: registry.example.com/muster:0.3.0
trainer:
  image: registry.example.com/trainer:1
  command: [torchrun, --nproc-per-node=8, train.py]
  resources:
    limits: {nvidia.com/gpu: 8}
