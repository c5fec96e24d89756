apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: shapecluster-run
  namespace: shapecluster
spec:
  submissionMode: K8sJobMode
  backoffLimit: 0 # A retry would delete the log. The job itself outlives lost workers and nodes.
  preRunningDeadlineSeconds: 1800 # A pod that no node has room for would otherwise wait for ever.
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  submitterPodTemplate:
    metadata:
      labels: {app: ray}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: wait-for-mlflow # On the first apply, its database is still being made.
          image: shapecluster
          command:
            - sh
            - -c
            - |
              for attempt in $(seq "${ATTEMPTS:-60}"); do
                wget -q -O /dev/null --timeout=5 --tries=1 "$MLFLOW_TRACKING_URI/health" && exit
                sleep 5
              done
              echo "MLflow does not answer. See why with: kubectl -n shapecluster describe pod -l 'app in (mlflow,postgres)'"
              exit 1
          envFrom: &environment
            - configMapRef: {name: settings}
          resources: &small
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: submitter
          image: shapecluster
          envFrom: *environment
          resources: *small
          securityContext: *confined
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
