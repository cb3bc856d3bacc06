# Required: the model directory, as s3://BUCKET/PATH.
modelDir: ""

# Required: the name of a Secret with the keys TIGON_API_KEY, TIGON_ADMIN_KEY and TIGON_STORE.
# Unless the service account has a role for the bucket, add AWS_ACCESS_KEY_ID and
# AWS_SECRET_ACCESS_KEY.
secretName: ""

# Further variables for every pod, such as AWS_REGION or TIGON_PURCHASE_TYPES. Quote numbers.
env: {}
serviceAccountName: ""
imagePullSecrets: []

service:
  # Required: your build of the target `serve` or `serve-gpu`.
  image: ""
  # In each pod. Request one core for each.
  workers: 2
  drainSeconds: 30
  resources:
    requests: { cpu: 2, memory: 2Gi }
  nodeSelector: {}
  tolerations: []
  # With both at one number, there is no autoscaler.
  minReplicas: 2
  maxReplicas: 10
  targetCpuPercent: 60

retraining:
  enabled: true
  # Required if enabled: your build of the target `train`.
  image: ""
  schedule: "0 * * * *"
  # How many versions stay in the bucket.
  keep: 5
  extraArgs: []
  resources:
    requests: { cpu: 2, memory: 4Gi }
  nodeSelector: {}
  tolerations: []

# For the Prometheus Operator. The service's pods always carry prometheus.io/ annotations.
podMonitor:
  enabled: false
  labels: {}
