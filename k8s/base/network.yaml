# Nothing is allowed but what a policy below names. `kubectl port-forward` is not subject to them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-dns
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ray
spec:
  podSelector: {matchLabels: {app: ray}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {matchLabels: {app: ray}}}]
    - from:
        - namespaceSelector: {}
          podSelector: {matchLabels: {app.kubernetes.io/component: kuberay-operator}}
      ports: [{port: 8265}]
  egress:
    - to: [{podSelector: {matchLabels: {app: ray}}}]
    - to: [{podSelector: {matchLabels: {app: mlflow}}}]
      ports: [{port: 5000}]
    - ports: [{port: 443}] # S3
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mlflow
spec:
  podSelector: {matchLabels: {app: mlflow}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {matchLabels: {app: ray}}}]
      ports: [{port: 5000}]
  egress:
    - to: [{podSelector: {matchLabels: {app: postgres}}}]
      ports: [{port: 5432}]
    - ports: [{port: 443}] # S3
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postgres
spec:
  podSelector: {matchLabels: {app: postgres}}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {app: mlflow}}}]
      ports: [{port: 5432}]
