apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "dtdask.metadata" (list . "settings") | nindent 2 }}
data:
  dask.yaml: |
    {{- .Files.Get "files/dask.yaml" | trim | nindent 4 }}
  {{- with .Values.job.file }}
  job.toml: {{ toJson . }}
  {{- end }}
