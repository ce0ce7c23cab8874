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
{{- if and .Values.job.schedule (not .Values.job.file) }}
  {{- fail "job.schedule needs a job file: --set-file job.file=job.toml" }}
{{- end }}
{{- if and .Values.job.timeZone (not .Values.job.schedule) }}
  {{- fail "job.timeZone is the time zone of job.schedule, which is not set; the cameras' is `timezone` in the job file" }}
{{- end }}
{{- if and .Values.job.schedule (not (regexMatch `^(@\w.*|[^\s=]+( +\S+){4})$` (trim .Values.job.schedule))) }}
  {{- fail "job.schedule must be five cron fields, such as \"0 2 * * *\"; a time zone belongs in job.timeZone" }}
{{- end }}
{{- $instead := "put the URL in a Secret, and name that in job.notify.existingSecret" }}
{{- if hasKey (.Values.env | default dict) "DTDASK_NOTIFY" }}
  {{- fail (printf "env.DTDASK_NOTIFY would be readable in every pod's spec; %s" $instead) }}
{{- end }}
{{- range .Values.job.flags }}
  {{- if regexMatch `(?i)(^|\s)--notify($|[=\s])` . }}
    {{- fail (printf "--notify in job.flags would be readable in the pod's spec; %s" $instead) }}
  {{- end }}
{{- end }}
{{- if regexMatch `(?i)(^|[\r\n{,\x{feff}])[ \t]*["']?notify["']?[ \t]*=` (.Values.job.file | default "") }}
  {{- fail (printf "notify in job.file would be readable in a ConfigMap; %s" $instead) }}
{{- end }}
{{- if not (regexMatch `^[\w.-]*$` (print (.Values.job.notify.existingSecret | default "") .Values.job.notify.key)) }}
  {{- fail (printf "job.notify takes the name of a Secret and of its key; %s" $instead) }}
{{- end }}
{{- if and .Values.job.notify.existingSecret (not .Values.job.file) }}
  {{- fail "job.notify needs a job file: --set-file job.file=job.toml" }}
{{- end }}
