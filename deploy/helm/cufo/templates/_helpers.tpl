{{/* Given the root and a component's name. */}}
{{- define "cufo.selector" -}}
app.kubernetes.io/name: cufo
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "cufo.labels" -}}
{{ include "cufo.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "cufo.image" -}}
{{- $repository := required "set image.repository to where you pushed the image of deploy/docker/Dockerfile" .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* No pod calls Kubernetes, and the variables for a Service named cufo would look like cufo's own. */}}
{{- define "cufo.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
{{- end }}

{{- define "cufo.user" -}}
runAsNonRoot: true
runAsUser: 10001
runAsGroup: 10001
fsGroup: 10001
{{- end }}

{{- define "cufo.unprivileged" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* Given the user's variables and the chart's, which give way. JSON keeps a large number from becoming 1e+06. */}}
{{- define "cufo.env" -}}
{{- $all := last . }}
{{- range $name, $value := first . }}{{ $_ := set $all $name $value }}{{ end }}
{{- range $name, $value := $all }}
- name: {{ toJson $name }}
  value: {{ kindIs "string" $value | ternary $value (toJson $value) | toJson }}
{{- end }}
{{- end }}
