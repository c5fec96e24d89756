# A copy of the CPU group, with a card. A training worker takes the card and four cores,
# and the k-means actor shares those of the first worker.
- {op: copy, from: /spec/workerGroupSpecs/0, path: /spec/workerGroupSpecs/-}
- {op: replace, path: /spec/workerGroupSpecs/1/groupName, value: gpu}
- {op: replace, path: /spec/workerGroupSpecs/1/replicas, value: 2}
- op: replace
  path: /spec/workerGroupSpecs/1/template/spec/containers/0/image
  value: shapecluster:0.4.0-gpu
- op: replace
  path: /spec/workerGroupSpecs/1/template/spec/containers/0/resources
  value:
    requests: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
    limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
- op: add
  path: /spec/workerGroupSpecs/1/template/spec/tolerations
  value: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
