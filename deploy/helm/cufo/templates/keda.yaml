{{- $keda := .Values.keda }}
{{- if $keda.enabled }}
{{- if and .Values.networkPolicy.enabled (not .Values.networkPolicy.monitors) }}
{{- fail "KEDA goes by the service's metrics, so networkPolicy.monitors must let Prometheus in" }}
{{- end }}
{{- $selector := $keda.selector | default (printf "namespace=%q" .Release.Namespace) }}
{{- range $name, $pool := .Values.pools }}
{{- if lt (int $pool.replicas) 1 }}
{{- fail (printf "pools.%s.replicas must be at least 1 under KEDA: the service refuses a job that no known worker can do" $name) }}
{{- else if lt (int $pool.maxReplicas) (int $pool.replicas) }}
{{- fail (printf "pools.%s.maxReplicas must be at least its replicas" $name) }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $.Release.Name }}-worker-{{ $name }}
  labels: {{- include "cufo.labels" (list $ "worker") | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ $.Release.Name }}-worker-{{ $name }}
  minReplicaCount: {{ int $pool.replicas }}
  maxReplicaCount: {{ int $pool.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: {{ int $keda.shrinkSeconds }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "set keda.prometheus to the URL of a Prometheus that reads the service's metrics" $keda.prometheus | toJson }}
        query: {{ printf "max(cufo_workers_wanted{device=%q,%s})" (ternary "gpu" "cpu" (gt (int $pool.gpus) 0)) $selector | toJson }}
        threshold: "1"
        # Without figures a pool keeps its size.
        ignoreNullValues: "false"
{{- end }}
{{- end }}
