apiVersion: v1
kind: Service
metadata:
  name: mlflow
spec:
  selector: {app: mlflow}
  ports: [{port: 5000}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mlflow
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: mlflow}}
  template:
    metadata:
      labels: {app: mlflow}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They would set MLFLOW_PORT, which the server reads, to a URL.
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mlflow
          image: shapecluster:0.4.0-cpu # The same MLflow as the clients have.
          command: [mlflow, server, --host=0.0.0.0, --port=5000, --workers=1]
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: s3}
          env:
            - {name: MLFLOW_BACKEND_STORE_URI, value: "postgresql+psycopg2://mlflow@postgres/mlflow"}
            - name: PGPASSWORD
              valueFrom: {secretKeyRef: {name: postgres, key: password}}
            - {name: MLFLOW_SERVER_ALLOWED_HOSTS, value: "mlflow:5000,localhost:*,127.0.0.1:*"}
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
            - {name: MLFLOW_ENABLE_AI_GATEWAY, value: "false"}
          ports: [{containerPort: 5000}]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "2", memory: 3Gi}
          startupProbe:
            httpGet: &health {path: /health, port: 5000}
            failureThreshold: 30
          readinessProbe: {httpGet: *health, timeoutSeconds: 5}
          livenessProbe: {httpGet: *health, timeoutSeconds: 10, failureThreshold: 6}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
