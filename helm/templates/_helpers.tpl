{{/* Users' values go through toJson, so that none can add to a manifest. */}}

{{- define "dtdask.selector" -}}
app.kubernetes.io/name: dtdask
app.kubernetes.io/instance: {{ .Release.Name | toJson }}
{{- end }}

{{/* Takes the root and the end of the name. A release's name leaves room for ten more characters. */}}
{{- define "dtdask.metadata" -}}
{{- include "dtdask.named" (list (first .) (printf "%s-%s" (first .).Release.Name (last .))) }}
{{- end }}

{{/* Takes the root and the whole name. */}}
{{- define "dtdask.named" -}}
{{- $root := first . -}}
name: {{ last . | toJson }}
namespace: {{ $root.Release.Namespace | toJson }}
labels:
  {{- include "dtdask.selector" $root | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | toJson }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{/* At most 52 characters. It stays the same over upgrades, since two CronJobs would not wait for each other. */}}
{{- define "dtdask.cronJobName" -}}
{{- if le (len .Release.Name) 48 -}}
{{ .Release.Name }}-job
{{- else -}}
{{ trunc 43 .Release.Name }}-{{ sha256sum .Release.Name | trunc 8 }}
{{- end }}
{{- end }}

{{- define "dtdask.address" -}}
tls://{{ .Release.Name }}-scheduler.{{ .Release.Namespace }}.svc:8786
{{- end }}

{{/* Kubernetes expands $(NAME) in arguments and variables, unless the dollar is doubled. */}}
{{- define "dtdask.literal" -}}
{{ replace "$" "$$" . | toJson }}
{{- end }}

{{- define "dtdask.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (printf "%s-tls" .Release.Name) }}
{{- end }}

{{/* The data of the installed Secret, or else new data, remembered so that every template sees the same. */}}
{{- define "dtdask.tlsData" -}}
{{- if not (hasKey . "tlsData") }}
  {{- $data := (lookup "v1" "Secret" .Release.Namespace (include "dtdask.tlsSecret" .)).data }}
  {{- if not $data }}
    {{- $authority := genCA "dtdask authority" 3650 }}
    {{- $member := genSignedCert "dtdask" nil nil 3650 $authority }}
    {{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $member.Cert) "tls.key" (b64enc $member.Key) }}
  {{- end }}
  {{- $_ := set . "tlsData" $data }}
{{- end }}
{{- toJson .tlsData }}
{{- end }}

{{/* A Deployment down to its pod's spec. Takes the root and a component. */}}
{{- define "dtdask.deployment" -}}
{{- $root := first . -}}
strategy:
  type: Recreate # two schedulers would split the workers, and workers of two versions are refused
selector:
  matchLabels:
    {{- include "dtdask.selector" $root | nindent 4 }}
    app.kubernetes.io/component: {{ last . }}
template:
  metadata:
    labels:
      {{- include "dtdask.selector" $root | nindent 6 }}
      app.kubernetes.io/component: {{ last . }}
    annotations: # dask reads these files once, so a change needs new pods
      checksum/settings: {{ $root.Files.Get "files/dask.yaml" | sha256sum | toJson }}
      {{- if not $root.Values.tls.existingSecret }}
      checksum/certificate: {{ get (include "dtdask.tlsData" $root | fromJson) "tls.crt" | sha256sum | toJson }}
      {{- end }}
{{- end }}

{{/* What all pods share. Takes the root and a component. The scheduler reads no data, so it is given no access. */}}
{{- define "dtdask.pod" -}}
{{- $root := first . }}{{ $values := $root.Values }}{{ $readsData := ne (last .) "scheduler" -}}
automountServiceAccountToken: false
enableServiceLinks: false # a Service named dask-... would make variables that dask takes for settings
{{- if $readsData }}
serviceAccountName: {{ $values.serviceAccount.existing | default (printf "%s-dtdask" $root.Release.Name) | toJson }}
{{- end }}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- range $key, $value := $values.podSecurityContext }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ toJson . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick (get $values (last .)) "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
volumes:
  - name: scratch
    emptyDir: {sizeLimit: {{ toJson $values.scratch }}}
  - name: settings
    configMap: {name: {{ printf "%s-settings" $root.Release.Name | toJson }}}
  - name: tls
    secret:
      secretName: {{ include "dtdask.tlsSecret" $root | toJson }}
      items: # named, so that a Secret that lacks one is reported as such
        - {key: ca.crt, path: ca.crt}
        - {key: tls.crt, path: tls.crt}
        - {key: tls.key, path: tls.key}
  {{- if $readsData }}
  {{- range $values.volumes }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
{{- end }}

{{/* What all containers share. Takes the root and the container's name. */}}
{{- define "dtdask.container" -}}
{{- $root := first . }}{{ $values := $root.Values }}{{ $readsData := ne (last .) "scheduler" }}
{{- $env := dict "DASK_CONFIG" "/etc/dtdask/settings/dask.yaml" "HOME" "/tmp" "TMPDIR" "/tmp" }}
{{- $env = merge $env (dict "NUMBA_CACHE_DIR" "/tmp/.cache/numba" "MPLCONFIGDIR" "/tmp/.cache/matplotlib") }}
{{- if $readsData }}
  {{- $_ := set $env "HF_HOME" "/tmp/.cache/huggingface" }}
  {{- with $values.s3.endpoint }}{{ $_ := set $env "AWS_ENDPOINT_URL" . }}{{ end }}
  {{- with $values.s3.region }}{{ $_ := set $env "AWS_DEFAULT_REGION" . }}{{ end }}
{{- end -}}
image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default $root.Chart.AppVersion) | toJson }}
imagePullPolicy: {{ $values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
env:
  - name: POD_IP
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
  {{- if and (eq (last .) "job") $values.job.notify.existingSecret }}
  - name: DTDASK_NOTIFY
    valueFrom:
      secretKeyRef: {name: {{ toJson $values.job.notify.existingSecret }}, key: {{ toJson $values.job.notify.key }}}
  {{- end }}
  {{- range $name, $value := mergeOverwrite $env ($values.env | default dict) }}
  - {name: {{ toJson $name }}, value: {{ include "dtdask.literal" $value }}}
  {{- end }}
{{- if and $readsData $values.s3.existingSecret }}
envFrom:
  - secretRef: {name: {{ toJson $values.s3.existingSecret }}}
{{- end }}
volumeMounts:
  - {name: scratch, mountPath: /tmp}
  - {name: settings, mountPath: /etc/dtdask/settings, readOnly: true}
  - {name: tls, mountPath: /etc/dtdask/tls, readOnly: true}
  {{- if $readsData }}
  {{- range $values.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
{{- end }}
