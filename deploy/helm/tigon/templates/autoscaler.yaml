{{- $service := .Values.service }}
{{- if gt (int $service.minReplicas) (int $service.maxReplicas) }}
{{- fail "service.minReplicas is above service.maxReplicas" }}
{{- else if lt (int $service.minReplicas) (int $service.maxReplicas) }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ quote .Release.Name }}
  labels: {{- include "tigon.serviceLabels" . | nindent 4 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ quote .Release.Name }} }
  minReplicas: {{ $service.minReplicas }}
  maxReplicas: {{ $service.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ $service.targetCpuPercent }} }
{{- end }}
