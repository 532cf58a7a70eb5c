{{- $own := list . "worker" }}
{{- $worker := .Values.worker }}
{{- range $name, $pool := .Values.pools }}
{{- if and (eq $pool.proc "unmasked") (semverCompare "<1.33.0-0" $.Capabilities.KubeVersion.Version) }}
{{- fail (printf "pools.%s.proc: `unmasked` needs Kubernetes 1.33; use `node`" $name) }}
{{- end }}
{{- /* A job, three builds ahead with an eighth each, and the worker itself. The worker must stop a job before the kubelet stops the pod. */}}
{{- $memory := add (div (mul $pool.jobMemoryGiB 1024 11) 8) 2048 }}
{{- $jobs := add (div (mul $pool.jobDiskGiB 1024 11) 8) 2048 }}
{{- $cache := add (mul $pool.cacheGiB 1024) 1024 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-worker-{{ $name }}
  labels: {{- include "cufo.labels" $own | nindent 4 }}
spec:
  {{- if not $.Values.keda.enabled }}
  replicas: {{ int $pool.replicas }}
  {{- end }}
  # There may be no spare GPU for a further pod, which must then wait for a drain.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 25%}
  progressDeadlineSeconds: {{ add $worker.drainSeconds 600 }}
  # A worker has no port to probe, but one that cannot start exits at once.
  minReadySeconds: 10
  selector:
    matchLabels:
      {{- include "cufo.selector" $own | nindent 6 }}
      cufo/pool: {{ quote $name }}
  template:
    metadata:
      labels:
        {{- include "cufo.labels" $own | nindent 8 }}
        cufo/pool: {{ quote $name }}
      annotations:
        cufo/site: {{ sha256sum $worker.site | quote }}
    spec:
      {{- include "cufo.pod" $ | nindent 6 }}
      terminationGracePeriodSeconds: {{ int $worker.drainSeconds }}
      {{- with pick $pool "nodeSelector" "tolerations" "runtimeClassName" "priorityClassName" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      {{- if eq $pool.proc "unmasked" }}
      hostUsers: false
      {{- end }}
      securityContext:
        {{- include "cufo.user" $ | nindent 8 }}
        {{- pick $worker "seccompProfile" "appArmorProfile" | toYaml | nindent 8 }}
      containers:
        - name: worker
          {{- include "cufo.image" $ | nindent 10 }}
          args:
            - worker
            - --name=$(POD_NAME)
            - --device={{ if $pool.gpus }}gpu{{ else }}cpu{{ end }}
            - --token-file=/etc/cufo/token/token
            - --ca-cert=/etc/cufo/tls/ca.crt
            - --cache-dir=/var/cache/cufo/entries
            {{- if $worker.site }}
            - --site=/etc/cufo/site/site.toml
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            {{- $env := dict
                "CUFO_SERVER" (printf "https://%s.%s.svc:7447" $.Release.Name $.Release.Namespace)
                "CUFO_MAX_MEMORY" (printf "%dGiB" (int $pool.jobMemoryGiB))
                "CUFO_MAX_DISK" (printf "%dGiB" (int $pool.jobDiskGiB))
                "CUFO_MAX_CACHE" (printf "%dGiB" (int $pool.cacheGiB))
                "CUFO_LOG_FORMAT" "json"
                "TMPDIR" "/tmp" }}
            {{- include "cufo.env" (list ($pool.env | default dict) $env) | trim | nindent 12 }}
          resources:
            limits:
              cpu: {{ int $pool.cpus }}
              memory: {{ $memory }}Mi
              ephemeral-storage: {{ add $jobs $cache }}Mi
              {{- if $pool.gpus }}
              nvidia.com/gpu: {{ int $pool.gpus }}
              {{- end }}
          securityContext:
            {{- include "cufo.unprivileged" $ | nindent 12 }}
            {{- if eq $pool.proc "unmasked" }}
            procMount: Unmasked
            {{- end }}
          volumeMounts:
            - {name: token, mountPath: /etc/cufo/token, readOnly: true}
            - {name: authority, mountPath: /etc/cufo/tls, readOnly: true}
            - {name: jobs, mountPath: /tmp}
            - {name: cache, mountPath: /var/cache/cufo}
            {{- if eq $pool.proc "node" }}
            # Only its presence counts: the worker cannot enter /root. Were it read-only, so would the sandbox's have to be.
            - {name: whole-proc, mountPath: /root/proc}
            {{- end }}
            {{- if $worker.site }}
            - {name: site, mountPath: /etc/cufo/site, readOnly: true}
            {{- end }}
            {{- range $worker.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: token
          secret:
            secretName: {{ toJson $.Values.secrets.workerToken }}
            items: [{key: token, path: token}]
        - name: authority
          secret:
            secretName: {{ toJson $.Values.secrets.tls }}
            items: [{key: ca.crt, path: ca.crt}]
        - name: jobs
          emptyDir: {sizeLimit: {{ $jobs }}Mi}
        - name: cache
          emptyDir: {sizeLimit: {{ $cache }}Mi}
        {{- if eq $pool.proc "node" }}
        - name: whole-proc
          hostPath: {path: /proc, type: Directory}
        {{- end }}
        {{- if $worker.site }}
        - name: site
          configMap: {name: {{ $.Release.Name }}-site}
        {{- end }}
        {{- range $worker.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- if $worker.site }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-site
  labels: {{- include "cufo.labels" $own | nindent 4 }}
data:
  site.toml: {{ toJson $worker.site }}
{{- end }}
