apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: shapecluster
spec:
  rayVersion: 2.61.0 # The image's. KubeRay supplies a token only if it is given.
  authOptions: {mode: token}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0" # The head runs each job's driver, and no tasks.
    template:
      metadata:
        labels: {app: ray}
      spec:
        automountServiceAccountToken: false
        enableServiceLinks: false
        securityContext: &as-user
          runAsNonRoot: true
          runAsUser: 1000
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray
            image: shapecluster:0.4.0-cpu
            envFrom: &environment
              - configMapRef: {name: settings}
              - secretRef: {name: s3}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
            resources:
              requests: {cpu: "2", memory: 12Gi}
              limits: {cpu: "2", memory: 12Gi}
            readinessProbe:
              httpGet: {path: /api/gcs_healthz, port: 8265}
              timeoutSeconds: 5
              failureThreshold: 10
            livenessProbe: &alive
              httpGet: {path: /api/local_raylet_healthz, port: 52365}
              initialDelaySeconds: 30
              timeoutSeconds: 5
              failureThreshold: 60
            securityContext: &confined
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: {drop: [ALL]}
            volumeMounts: &mounts
              - {name: tmp, mountPath: /tmp}
              - {name: shared-mem, mountPath: /dev/shm}
        volumes: &volumes
          - {name: tmp, emptyDir: {}} # Ray's logs, and a training worker's share of the shapes.
          - {name: shared-mem, emptyDir: {medium: Memory, sizeLimit: 6Gi}} # Ray's object store.
  workerGroupSpecs:
    - groupName: cpu
      replicas: 2
      minReplicas: 1
      maxReplicas: 64
      rayStartParams: {}
      template:
        metadata:
          labels: {app: ray}
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *as-user
          containers:
            - name: ray
              image: shapecluster:0.4.0-cpu
              envFrom: *environment
              resources:
                requests: {cpu: "8", memory: 16Gi}
                limits: {cpu: "8", memory: 16Gi}
              readinessProbe:
                httpGet: {path: /api/local_raylet_healthz, port: 52365}
                timeoutSeconds: 5
                failureThreshold: 10
              livenessProbe: *alive
              securityContext: *confined
              volumeMounts: *mounts
          volumes: *volumes
