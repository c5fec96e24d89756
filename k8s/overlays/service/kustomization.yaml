# Serves a finished run, and syncs it every night. Apply it after the overlay that trained the run.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shapecluster
resources:
  - explorer.yaml
  - sync.yaml
  - network.yaml
configMapGenerator:
  - name: collection
    literals:
      - RUN=s3://shapecluster/runs/first
      - SOURCE=s3://shapecluster/parts
images:
  - {name: shapecluster, newName: registry.example.com/shapecluster}
