# Workers and the console, on a Kafka and a Redis that you run. See docs/operating.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: deskstream
resources:
  - worker.yaml
  - summaries.yaml
  - console.yaml
  - scaling.yaml

# Deskstream's image with your bundle in /models/model, so that a rollback takes both back.
images:
  - name: deskstream
    newName: registry.example.com/deskstream-with-model
    newTag: "1"

# Logins go in the Secret named deskstream, which is no part of these files.
configMapGenerator:
  - name: deskstream
    literals:
      - DESKSTREAM_KAFKA=kafka.example.com:9093
      - DESKSTREAM_PARTITIONS=6
      - DESKSTREAM_ROUTING=/models/routing.toml
      - DESKSTREAM_WORKER_HOST=0.0.0.0
      - DESKSTREAM_WORKER_PORT=8081

patches:
  - path: pod.yaml
    target:
      kind: Deployment
