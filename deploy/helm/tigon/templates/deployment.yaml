{{- $service := .Values.service }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ quote .Release.Name }}
  labels: {{- include "tigon.serviceLabels" . | nindent 4 }}
spec:
  {{- if eq (int $service.minReplicas) (int $service.maxReplicas) }}
  replicas: {{ $service.minReplicas }}
  {{- end }}
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels: {{- include "tigon.serviceLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tigon.serviceLabels" . | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
        prometheus.io/path: /metrics
    spec:
      {{- include "tigon.pod" (list .Values $service) | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $service.drainSeconds 10 }}
      containers:
        - name: service
          {{- include "tigon.container" $service | nindent 10 }}
          args: [serve, {{ quote .Values.modelDir }}, "--workers={{ $service.workers }}"]
          env:
            - { name: TIGON_DRAIN_SECONDS, value: {{ quote $service.drainSeconds }} }
            {{- include "tigon.env" (list .Values "TIGON_STORE" "TIGON_API_KEY" "TIGON_ADMIN_KEY") | nindent 12 }}
          ports:
            - { name: http, containerPort: 8000 }
          # A large model can take minutes to download and warm up.
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Requests still arrive until every node has heard that the pod is leaving.
            preStop:
              exec: { command: [sleep, "5"] }
