{{- $retraining := .Values.retraining }}
{{- if $retraining.enabled }}
apiVersion: batch/v1
kind: CronJob
metadata:
  # Kubernetes allows 52 characters.
  name: {{ .Release.Name | trunc 44 }}-retrain
  labels: {{- include "tigon.labels" . | nindent 4 }}
spec:
  schedule: {{ quote $retraining.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A version that the checks refuse would be refused again.
      backoffLimit: 0
      template:
        metadata:
          labels:
            {{- include "tigon.labels" . | nindent 12 }}
            app.kubernetes.io/component: retraining
        spec:
          {{- include "tigon.pod" (list .Values $retraining) | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: retrain
              {{- include "tigon.container" $retraining | nindent 14 }}
              args:
                - train
                - {{ printf "--out=%s" .Values.modelDir | quote }}
                - --update
                - --full-when-due
                - --keep={{ $retraining.keep }}
                {{- range $retraining.extraArgs }}
                - {{ quote . }}
                {{- end }}
              env:
                {{- if and (dig "requests" "cpu" "" $retraining.resources) (not .Values.env.OMP_NUM_THREADS) }}
                # Or it starts a thread for each of the node's cores, and they wait for each other.
                - name: OMP_NUM_THREADS
                  valueFrom:
                    resourceFieldRef: { resource: requests.cpu, divisor: "1" }
                {{- end }}
                {{- include "tigon.env" (list .Values "TIGON_STORE") | nindent 16 }}
{{- end }}
