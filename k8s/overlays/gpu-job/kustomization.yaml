# One run, on a cluster like that of ../gpu which lasts only as long as the run.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../gpu
components:
  - ../../job
patches:
  - target: {kind: RayJob}
    patch: |
      - op: add
        path: /spec/entrypoint
        value: python jobs/run.py s3://shapecluster/parts s3://shapecluster/runs/first device=cuda
