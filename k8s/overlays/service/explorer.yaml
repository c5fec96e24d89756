apiVersion: v1
kind: Service
metadata:
  name: explorer
spec:
  selector: {app: explorer}
  ports: [{port: 8421}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: explorer
spec:
  selector: {matchLabels: {app: explorer}}
  template:
    metadata:
      labels: {app: explorer}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: explorer
          image: shapecluster:0.4.0-cpu
          command: [shapecluster, explore, $(RUN), --host=0.0.0.0, --port=8421]
          envFrom:
            - configMapRef: {name: settings}
            - configMapRef: {name: collection}
            - secretRef: {name: s3}
          env:
            - name: SHAPECLUSTER_TOKEN
              valueFrom: {secretKeyRef: {name: explorer, key: token}}
          ports: [{containerPort: 8421}]
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "4", memory: 8Gi}
          startupProbe:
            httpGet: &health {path: /api/v1/health, port: 8421}
            failureThreshold: 30
          readinessProbe: {httpGet: *health, timeoutSeconds: 5}
          livenessProbe: {httpGet: *health, timeoutSeconds: 10, failureThreshold: 6}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}] # Large uploads wait here.
