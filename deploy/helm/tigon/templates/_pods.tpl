{{- define "tigon.labels" -}}
app.kubernetes.io/name: tigon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tigon.serviceLabels" -}}
{{ include "tigon.labels" . }}
app.kubernetes.io/component: service
{{- end }}

{{/* Takes the values, and the part of them for this kind of pod. */}}
{{- define "tigon.pod" -}}
{{- $values := first . }}{{ $part := last . -}}
{{ with $values.serviceAccountName }}serviceAccountName: {{ quote . }}{{ end }}
automountServiceAccountToken: false
# They would set TIGON_PORT and its like to addresses.
enableServiceLinks: false
imagePullSecrets: {{ toJson $values.imagePullSecrets }}
nodeSelector: {{ toJson $part.nodeSelector }}
tolerations: {{ toJson $part.tolerations }}
securityContext:
  runAsNonRoot: true
  seccompProfile: { type: RuntimeDefault }
volumes:
  - { name: tmp, emptyDir: {} }
  - { name: data, emptyDir: {} }
{{- end }}

{{/* Takes one kind of pod's part of the values. */}}
{{- define "tigon.container" -}}
image: {{ quote .image }}
resources: {{ toJson .resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
volumeMounts:
  - { name: tmp, mountPath: /tmp }
  - { name: data, mountPath: /data }
{{- end }}

{{/* Takes the values, then the names of the secrets that the container needs. */}}
{{- define "tigon.env" -}}
{{- $values := first . }}
{{- range rest . }}
- name: {{ . }}
  valueFrom:
    secretKeyRef: { name: {{ quote $values.secretName }}, key: {{ . }} }
{{- end }}
{{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
- name: {{ . }}
  valueFrom:
    secretKeyRef: { name: {{ quote $values.secretName }}, key: {{ . }}, optional: true }
{{- end }}
{{- range $name, $value := $values.env }}
- { name: {{ quote $name }}, value: {{ quote $value }} }
{{- end }}
{{- end }}
