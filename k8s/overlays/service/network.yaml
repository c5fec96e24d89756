apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: explorer
spec:
  podSelector: {matchLabels: {app: explorer}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: # Give this label to your ingress controller's pods, and to the programs that call the API.
        - namespaceSelector: {}
          podSelector: {matchLabels: {shapecluster/client: "true"}}
      ports: [{port: 8421}]
  egress:
    - ports: [{port: 443}] # S3
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sync
spec:
  podSelector: {matchLabels: {app: sync}}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 443}] # S3
