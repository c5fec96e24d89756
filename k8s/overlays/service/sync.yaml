apiVersion: batch/v1
kind: CronJob
metadata:
  name: sync
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2 # A retry goes on from the files that were read.
      activeDeadlineSeconds: 79200 # A sync that hangs must not keep the next night's from starting.
      template:
        metadata:
          labels: {app: sync}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: sync
              image: shapecluster:0.4.0-cpu
              command: [python, jobs/sync.py, $(RUN), $(SOURCE), --report]
              envFrom:
                - configMapRef: {name: settings}
                - configMapRef: {name: collection}
                - secretRef: {name: s3}
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "4", memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                - {name: shared-mem, mountPath: /dev/shm}
          volumes:
            - {name: tmp, emptyDir: {}}
            - {name: shared-mem, emptyDir: {medium: Memory, sizeLimit: 3Gi}} # A large change starts a private Ray.
