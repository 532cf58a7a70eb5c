{{- $own := list . "service" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "cufo.labels" $own | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "cufo.selector" $own | nindent 4 }}
  ports:
    # TLS ends in the pod, so a load balancer or a mesh must pass it on as it is.
    - {name: tls, port: 7447, targetPort: api}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-service
  labels: {{- include "cufo.labels" $own | nindent 4 }}
spec:
  replicas: {{ int .Values.service.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "cufo.selector" $own | nindent 6 }}
  template:
    metadata:
      labels: {{- include "cufo.labels" $own | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9447"
    spec:
      {{- include "cufo.pod" . | nindent 6 }}
      nodeSelector: {{ toJson .Values.service.nodeSelector }}
      tolerations: {{ toJson .Values.service.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "cufo.selector" $own | nindent 14 }}
      securityContext:
        {{- include "cufo.user" . | nindent 8 }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: service
          {{- include "cufo.image" . | nindent 10 }}
          args:
            - serve
            - --listen=0.0.0.0:7447
            - --health=0.0.0.0:7448
            - --metrics=0.0.0.0:9447
            - --tls-cert=/etc/cufo/tls/tls.crt
            - --tls-key=/etc/cufo/tls/tls.key
          env:
            - name: CUFO_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: {{ toJson .Values.secrets.database }}, key: url}
            {{- include "cufo.env" (list .Values.service.env (dict "CUFO_LOG_FORMAT" "json")) | trim | nindent 12 }}
          ports:
            - {name: api, containerPort: 7447}
            - {name: health, containerPort: 7448}
            - {name: metrics, containerPort: 9447}
          # A replica answers only after its migrations, which get ten minutes.
          startupProbe:
            grpc: {port: 7448, service: liveness}
            periodSeconds: 2
            failureThreshold: 300
          # Readiness follows the database. Liveness does not, since a restart would not bring that back.
          readinessProbe:
            grpc: {port: 7448}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            grpc: {port: 7448, service: liveness}
            timeoutSeconds: 5
          lifecycle:
            # Until no node sends it new connections.
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson .Values.service.resources }}
          securityContext: {{- include "cufo.unprivileged" . | nindent 12 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/cufo/tls, readOnly: true}
            - {name: database, mountPath: /etc/cufo/database, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ toJson .Values.secrets.tls }}
            items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
        - name: database
          secret:
            secretName: {{ toJson .Values.secrets.database }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-service
  labels: {{- include "cufo.labels" $own | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "cufo.selector" $own | nindent 6 }}
