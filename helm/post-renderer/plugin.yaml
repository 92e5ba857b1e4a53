# This plugin is for Helm 4 only. Helm 3 cannot load it, and needs no plugin.
# `muster postrender --help` has the commands for both.
#   helm plugin install helm/post-renderer
#   helm install NAME CHART --post-renderer muster --post-renderer-args --image=IMAGE
apiVersion: v1
type: postrenderer/v1
name: muster
version: 0.3.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: muster
      args: [postrender]
