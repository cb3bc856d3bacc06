{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ quote .Release.Name }}
  labels: {{ include "tigon.serviceLabels" . | fromYaml | merge (deepCopy .Values.podMonitor.labels) | toJson }}
spec:
  # The alerts look for job="tigon".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "tigon.serviceLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - { port: http, path: /metrics }
{{- end }}
