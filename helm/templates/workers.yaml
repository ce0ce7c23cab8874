{{- $worker := list . "worker" }}
{{- $cores := int .Values.worker.cores }}
{{- $memory := .Values.worker.memory }}
{{- $mebibytes := mul (regexFind "[0-9]+" $memory | atoi) (hasSuffix "Gi" $memory | ternary 1024 1) }}
{{- /* The processes' parent needs some too. Dask must act on its limits before the kernel kills the whole pod. */}}
{{- $share := div (sub $mebibytes 256) $cores }}
{{- if lt $share 768 }}
  {{- fail (printf "worker.memory is %s, and worker.cores=%d needs at least %dMi" $memory $cores (add 256 (mul 768 $cores))) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "dtdask.metadata" $worker | nindent 2 }}
spec:
  replicas: {{ int .Values.worker.replicas }}
  {{- include "dtdask.deployment" $worker | nindent 2 }}
    spec:
      {{- include "dtdask.pod" $worker | nindent 6 }}
      containers:
        - name: worker
          command: [dask, worker]
          args:
            - {{ include "dtdask.address" . | toJson }}
            - --protocol=tls
            - --host=$(POD_IP)
            - --nworkers={{ $cores }}
            - --nthreads=1
            - --memory-limit={{ $share }}MiB
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
          resources:
            requests: {cpu: {{ $cores }}, memory: {{ $memory }}}
            limits: {cpu: {{ $cores }}, memory: {{ $memory }}}
          {{- include "dtdask.container" $worker | nindent 10 }}
