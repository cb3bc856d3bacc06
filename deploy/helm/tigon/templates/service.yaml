apiVersion: v1
kind: Service
metadata:
  name: {{ quote .Release.Name }}
  labels: {{- include "tigon.serviceLabels" . | nindent 4 }}
spec:
  selector: {{- include "tigon.serviceLabels" . | nindent 4 }}
  ports:
    - { name: http, port: 8000, targetPort: http }
