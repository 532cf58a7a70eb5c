{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $service := list . "service" }}
{{- $worker := list . "worker" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-service
  labels: {{- include "cufo.labels" $service | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "cufo.selector" $service | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7447}]
      from:
        - podSelector:
            matchLabels: {{- include "cufo.selector" $worker | nindent 14 }}
    - ports: [{port: 7447}]
      from: {{ toJson $policy.clients }}
    {{- with $policy.monitors }}
    - ports: [{port: 9447}]
      from: {{ toJson . }}
    {{- end }}
  egress:
    - ports: [{port: {{ int $policy.databasePort }}}]
      to: {{ toJson $policy.database }}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- range $policy.egress }}
    - {{ toJson . }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-worker
  labels: {{- include "cufo.labels" $worker | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "cufo.selector" $worker | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 7447}]
      to:
        - podSelector:
            matchLabels: {{- include "cufo.selector" $service | nindent 14 }}
    # Clusters keep their resolvers in different places, so this names none.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- range $policy.egress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
