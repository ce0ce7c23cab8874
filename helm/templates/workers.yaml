{{- $worker := list . "worker" }}
{{- $cores := int .Values.worker.cores }}
{{- $memory := .Values.worker.memory }}
{{- $mebibytes := mul (regexFind "[0-9]+" $memory | atoi) (hasSuffix "Gi" $memory | ternary 1024 1) }}
{{- /* The processes' parent needs some too. Dask must act on its limits before the kernel kills the whole pod. */}}
{{- $usable := sub $mebibytes 256 }}
{{- if lt (div $usable $cores) 768 }}
  {{- fail (printf "worker.memory is %s, and worker.cores=%d needs at least %dMi" $memory $cores (add 256 (mul 768 $cores))) }}
{{- end }}
{{- /* Each process loads its own copy of the network, so a GPU gets one process, whose threads decode. */}}
{{- $processes := .Values.worker.gpu | ternary 1 $cores }}
{{- $resources := dict "cpu" $cores "memory" $memory }}
{{- if .Values.worker.gpu }}{{ $_ := set $resources "nvidia.com/gpu" 1 }}{{ end -}}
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
            - --nworkers={{ $processes }}
            - --nthreads={{ div $cores $processes }}
            - --memory-limit={{ div $usable $processes }}MiB
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
          resources:
            requests: {{ toJson $resources }}
            limits: {{ toJson $resources }}
          {{- include "dtdask.container" $worker | nindent 10 }}
