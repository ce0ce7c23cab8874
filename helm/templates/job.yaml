{{- define "dtdask.jobSpec" -}}
{{- $job := list . "job" -}}
backoffLimit: {{ int .Values.job.retries }}
podFailurePolicy:
  rules:
    - action: Ignore # evicted or pre-empted, which is no fault of the job
      onPodConditions: [{type: DisruptionTarget, status: "True"}]
    - action: FailJob # bad input, or finished without some clips: another try would end the same way
      onExitCodes: {containerName: job, operator: In, values: [2, 3]}
template:
  metadata:
    labels:
      {{- include "dtdask.selector" . | nindent 6 }}
      app.kubernetes.io/component: job
    annotations:
      checksum/job: {{ sha256sum .Values.job.file | toJson }}
      kubectl.kubernetes.io/default-container: job
  spec:
    restartPolicy: Never
    {{- include "dtdask.pod" $job | nindent 4 }}
    initContainers:
      # To dtdask an absent scheduler is bad input, which is never retried. Here it is only late.
      - name: wait
        command: [python, -c, "import sys, distributed; distributed.Client(sys.argv[1], timeout=600).close()"]
        args: [{{ include "dtdask.address" . | toJson }}]
        resources: {{ .Values.job.resources | default dict | toJson }}
        {{- include "dtdask.container" (list . "wait") | nindent 8 }}
    containers:
      - name: job
        command: [dtdask, run]
        args:
          - /etc/dtdask/settings/job.toml
          {{- range .Values.job.flags }}
          - {{ include "dtdask.literal" . }}
          {{- end }}
          - --scheduler={{ include "dtdask.address" . }} # as a flag, it replaces any `workers` in the file
        resources: {{ .Values.job.resources | default dict | toJson }}
        {{- include "dtdask.container" $job | nindent 8 }}
{{- end }}

{{- if .Values.job.file }}
{{- $spec := include "dtdask.jobSpec" . }}
{{- if .Values.job.schedule }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "dtdask.named" (list . (include "dtdask.cronJobName" .)) | nindent 2 }}
spec:
  schedule: {{ toJson .Values.job.schedule }}
  {{- with .Values.job.timeZone }}
  timeZone: {{ toJson . }}
  {{- end }}
  concurrencyPolicy: Forbid # two runs would write the same results
  jobTemplate:
    metadata:
      labels:
        {{- include "dtdask.selector" . | nindent 8 }}
    spec:
      {{- $spec | nindent 6 }}
{{- else }}
{{- /* A Job cannot be edited, so it is named after its spec: an upgrade leaves it alone or replaces it. */}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "dtdask.metadata" (list . (sha256sum $spec | trunc 9)) | nindent 2 }}
spec:
  {{- $spec | nindent 2 }}
{{- end }}
{{- end }}
