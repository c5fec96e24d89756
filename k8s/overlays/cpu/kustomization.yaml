# A long-lived cluster of CPU workers, which prepare and train.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
images:
  - {name: shapecluster, newName: registry.example.com/shapecluster}
