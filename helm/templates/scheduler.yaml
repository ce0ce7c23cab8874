{{- $scheduler := list . "scheduler" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "dtdask.metadata" $scheduler | nindent 2 }}
spec:
  replicas: 1
  {{- include "dtdask.deployment" $scheduler | nindent 2 }}
    spec:
      {{- include "dtdask.pod" $scheduler | nindent 6 }}
      containers:
        - name: scheduler
          command: [dask, scheduler]
          args:
            - --protocol=tls
            - --host=0.0.0.0 # a port-forward arrives on loopback
            - --port=8786
            - --no-dashboard
            - --dashboard-address=0.0.0.0:8787
          ports:
            - {name: dask, containerPort: 8786}
            - {name: health, containerPort: 8787}
          # No liveness probe: a scheduler is silent while it takes in a large graph, and must not be killed for it.
          startupProbe:
            httpGet: {path: /health, port: health}
            periodSeconds: 2
            failureThreshold: 150
          resources: {{ .Values.scheduler.resources | default dict | toJson }}
          {{- include "dtdask.container" $scheduler | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "dtdask.metadata" $scheduler | nindent 2 }}
spec:
  type: ClusterIP
  selector:
    {{- include "dtdask.selector" . | nindent 4 }}
    app.kubernetes.io/component: scheduler
  ports:
    - {name: dask, port: 8786, targetPort: dask}
