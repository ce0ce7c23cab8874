{{- /* What the schema cannot say, or could say only by printing a secret. */}}
{{- range $name := list "AWS_SECRET_ACCESS_KEY" "AWS_SESSION_TOKEN" }}
  {{- if hasKey ($.Values.env | default dict) $name }}
    {{- fail (printf "env.%s would be readable in every pod's spec; use s3.existingSecret" $name) }}
  {{- end }}
{{- end }}
{{- if and .Values.s3.endpoint (not (regexMatch "^https?://[^@\\s]+$" .Values.s3.endpoint)) }}
  {{- fail "s3.endpoint must be an http or https URL with no password; keys belong in s3.existingSecret" }}
{{- end }}
{{- if and .Values.serviceAccount.existing .Values.serviceAccount.annotations }}
  {{- fail "serviceAccount.annotations cannot be put on serviceAccount.existing; give only one" }}
{{- end }}
{{- if and .Values.job.flags (not .Values.job.file) }}
  {{- fail "job.flags needs a job file: --set-file job.file=job.toml" }}
{{- end }}
{{- if and .Values.job.file (not (contains "=" .Values.job.file)) }}
  {{- fail "job.file is the text of a job file, not its name: --set-file job.file=job.toml" }}
{{- end }}
