# The environment of the Ray pods and of MLflow. For a store other than AWS, add AWS_ENDPOINT_URL.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  AWS_REGION: us-east-1
  MLFLOW_ARTIFACTS_DESTINATION: s3://shapecluster/mlflow
  MLFLOW_TRACKING_URI: http://mlflow:5000
  HOME: /tmp
  AWS_EC2_METADATA_DISABLED: "true"
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_MODEL_CATALOG_URI: ""
  RAY_USAGE_STATS_ENABLED: "0"
  RAY_USAGE_STATS_REPORT_URL: ""
