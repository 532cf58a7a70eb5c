image:
  # Where you pushed the image of deploy/docker/Dockerfile. There is no public one.
  repository: ""
  # The default is cufo's version.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The names of Secrets that you make. The chart holds none of their contents.
secrets:
  # `url`, as postgres://USER:PASSWORD@HOST/NAME. Its other keys are files in /etc/cufo/database, as for sslrootcert.
  database: cufo-database
  # `tls.crt`, `tls.key` and `ca.crt`. The certificate must name RELEASE.NAMESPACE.svc. Workers get only `ca.crt`.
  tls: cufo-tls
  # `token`, from `cufo token create --role worker`.
  workerToken: cufo-worker-token

service:
  replicas: 2
  # Or LoadBalancer or NodePort, for clients outside the cluster.
  type: ClusterIP
  annotations: {}
  # Its settings, as in {CUFO_RETENTION: 30d}.
  env: {}
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []

# What all pools share.
worker:
  # How long a worker that is told to go may take to end its job. After that the job runs again elsewhere.
  drainSeconds: 660
  # The runtime's default refuses bubblewrap. With deploy/docker/seccomp.json on the nodes, use
  # {type: Localhost, localhostProfile: cufo.json}.
  seccompProfile: {type: Unconfined}
  # The runtime's default refuses every mount. Set it to null on nodes without AppArmor if the kubelet objects.
  appArmorProfile: {type: Unconfined}
  # The text of a site file, and the volumes that hold what it names.
  site: ""
  volumes: []
  volumeMounts: []

# Each pool is a Deployment. Add your own, or set one to null. A pool may also have `env`, `nodeSelector`, `tolerations`,
# `runtimeClassName` and `priorityClassName`.
pools:
  gpu:
    # Under KEDA, the least.
    replicas: 1
    # Under KEDA, the most.
    maxReplicas: 8
    # For each worker, and so the most that one job can have.
    gpus: 1
    cpus: 4
    # A job's limits and the cache's size. The pod's own limits follow from them.
    jobMemoryGiB: 16
    jobDiskGiB: 16
    cacheGiB: 2
    # How the sandbox comes to be allowed a /proc of its own: `unmasked` or `node`. See docs/kubernetes.md.
    proc: node
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  # For builds and for the CPU device.
  build:
    replicas: 1
    maxReplicas: 8
    gpus: 0
    cpus: 2
    jobMemoryGiB: 4
    jobDiskGiB: 4
    cacheGiB: 2
    proc: unmasked

networkPolicy:
  enabled: true
  # Peers, as in a NetworkPolicy. Who may call the service besides the workers; none stands for anyone.
  clients: []
  # Who may read the metrics; none stands for nobody.
  monitors: []
  # Where the database is; none stands for anywhere, on that port.
  database: []
  databasePort: 5432
  # Further egress rules for all pods, as for a collector of traces.
  egress: []

keda:
  enabled: false
  # The URL of a Prometheus that reads the service's metrics.
  prometheus: ""
  # The labels that tell this release's series from others. The default is namespace="NAMESPACE".
  selector: ""
  # How long a pool must have been too large before it shrinks.
  shrinkSeconds: 300
