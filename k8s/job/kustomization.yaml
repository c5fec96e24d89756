# Turns an overlay's long-lived RayCluster into a RayJob that starts the same cluster, and removes it after.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rayjob.yaml
patches:
  - patch: |
      apiVersion: ray.io/v1
      kind: RayCluster
      metadata:
        name: shapecluster
        namespace: shapecluster
        annotations: {config.kubernetes.io/local-config: "true"} # Left out of the output.
replacements:
  - source: {kind: RayCluster, fieldPath: spec}
    targets:
      - select: {kind: RayJob}
        fieldPaths: [spec.rayClusterSpec]
        options: {create: true}
  - source: {kind: RayCluster, fieldPath: spec.headGroupSpec.template.spec.containers.0.image}
    targets:
      - select: {kind: RayJob}
        fieldPaths:
          - spec.submitterPodTemplate.spec.initContainers.0.image
          - spec.submitterPodTemplate.spec.containers.0.image
