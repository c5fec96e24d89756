apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shapecluster
resources:
  - namespace.yaml
  - settings.yaml
  - network.yaml
  - postgres.yaml
  - mlflow.yaml
  - raycluster.yaml
