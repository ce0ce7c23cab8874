{{- if .Values.networkPolicy.enabled }}
# Nothing may connect to the release's pods, the scheduler's HTTP port included, but as the next two allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "dtdask.metadata" (list . "closed") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "dtdask.selector" . | nindent 6 }}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "dtdask.metadata" (list . "scheduler") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "dtdask.selector" . | nindent 6 }}
      app.kubernetes.io/component: scheduler
  policyTypes: [Ingress]
  ingress:
    - ports: [{protocol: TCP, port: 8786}]
      from:
        - podSelector:
            matchLabels:
              {{- include "dtdask.selector" . | nindent 14 }}
        {{- range .Values.networkPolicy.clients }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "dtdask.metadata" (list . "worker") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "dtdask.selector" . | nindent 6 }}
      app.kubernetes.io/component: worker
  policyTypes: [Ingress]
  ingress:
    - from: # on any port, since workers pick their own
        - podSelector:
            matchLabels:
              {{- include "dtdask.selector" . | nindent 14 }}
{{- end }}
