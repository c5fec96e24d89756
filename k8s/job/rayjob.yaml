apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: shapecluster-run
  namespace: shapecluster
spec:
  submissionMode: K8sJobMode
  backoffLimit: 2 # Each retry gets a new cluster, and resumes from the checkpoint in RUN.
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
      containers:
        - name: submitter
          image: shapecluster
          envFrom:
            - configMapRef: {name: settings}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
