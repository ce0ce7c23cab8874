{{- if not .Values.tls.existingSecret }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "dtdask.metadata" (list . "tls") | nindent 2 }}
type: kubernetes.io/tls
data: {{ include "dtdask.tlsData" . }}
{{- end }}
