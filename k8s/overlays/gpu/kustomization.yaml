# A long-lived cluster: CPU workers prepare, and GPU workers train.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  - path: gpu-workers.yaml
    target: {kind: RayCluster}
images:
  - {name: shapecluster, newName: registry.example.com/shapecluster}
