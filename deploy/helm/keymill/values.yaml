# Brings a single PostgreSQL, and generates the root key, an admin token and certificates, once. Not for keys that
# matter: the database has no standby, and Helm's release record holds a copy of the root key.
evaluation: false

# For the condition of a parent chart's dependency.
enabled: true

image:
  # Built from deploy/Containerfile. Push it to a registry of your own, or load it onto the nodes.
  repository: keymill
  tag: ""  # The chart's appVersion.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

fullnameOverride: ""
clusterDomain: cluster.local
listenHost: 0.0.0.0  # "[::]" for IPv6.
logLevel: info

# The ids of Keymill's pods.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
platformAssignsIds: false  # For OpenShift. No pod then names a user or a group, not even PostgreSQL's.

# Without evaluation the chart makes no Secret, and so can neither replace nor delete one. These name yours.
rootKey:
  existingSecret: ""
  keys: [root.key]  # The Secret's entries. List the old and the new one during a rotation.
database:
  existingSecret: ""
  urlKey: url  # The entry that holds the libpq URL.
  caSecret: ""  # With ca.crt. It makes libpq verify the server.
adminToken:
  existingSecret: ""  # With "token", which the first init makes the admin token. It may be deleted afterwards.
tls:
  # Each with tls.crt, tls.key and ca.crt, from two different authorities. Not needed with cert-manager.
  coordinatorSecret: ""
  workerSecret: ""
  clientCaSecret: ""  # With ca.crt. Lets services log in with a certificate.
  extraDnsNames: []  # For the coordinator certificate that the chart or cert-manager makes.
  certManager:
    enabled: false
    coordinatorIssuerRef: {}  # Empty makes a private authority, as the workers always get.

# The web console, at /ui/ on the HTTP port, 8200. The JSON API is on that port with or without it.
console:
  enabled: false

# Port 5696, for databases and storage systems that keep their keys in Keymill.
kmip:
  enabled: false
  clientCaSecret: ""  # With ca.crt, the authority of KMIP clients' certificates. Empty uses tls.clientCaSecret.
  tlsSecret: ""  # With tls.crt and tls.key, if this port needs another certificate than the coordinators', such as an RSA one.
  tlsMinVersion: "1.3"  # "1.2" for clients that have nothing newer. It holds for this port alone.

# Lets pods log in with their service-account tokens, under keys that you copy. 'kmsctl issuer write' needs neither value,
# and follows the keys as they rotate.
kubernetesLogin:
  issuer: ""  # From: kubectl get --raw /.well-known/openid-configuration
  keysConfigMap: ""  # With jwks.json, from: kubectl get --raw /openid/v1/jwks

coordinator:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}  # A coordinator fits its queues and buffers to this.
  # Threads for clients' connections, from 1 to 64. null follows the CPU limit above, or without one the request:
  # 1 thread for up to 2 CPUs, and otherwise one fewer than the CPUs, up to 16.
  frontThreads: null
  maxUnavailable: 1  # Of the disruption budget.
  strategy: {}  # The Deployment's. Empty adds one new pod before it removes an old one.
  minReadySeconds: 35  # A rollout waits this long after each new pod, so that every worker finds it through DNS.
  # A volume source. With one, each operation on data is recorded in it, in a folder for each pod. All coordinators mount
  # it, so a claim must be ReadWriteMany. A hostPath must already be writable by the pods' user.
  auditVolume: {}
  auditLogTo: ""  # "stdout" or "syslog" also sends the audit log of changes and denials there, as JSON lines.
  usageLogTo: ""  # Likewise a record of each operation on data, in place of auditVolume.
  syslogSocket: ""  # For "syslog": the path of a Unix datagram socket, which volumes and volumeMounts must bring into the pod.
  args: []  # More options of keymill-coordinator.
  podAnnotations: {}
  # The init and backup Jobs get the rest too, so that they reach the database in the same way.
  env: []  # More variables, such as PGPASSWORD from a Secret, or HTTPS_PROXY and NO_PROXY for reaching issuers.
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  podLabels: {}
  priorityClassName: ""

service:
  type: ClusterIP
  annotations: {}

# Either of these publishes the HTTP port, 8200. Admit the proxy's pods in networkPolicy.httpClients.
ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecret: ""  # With the host's tls.crt and tls.key. Empty uses the controller's default certificate.
  # Your controller's settings for TLS 1.3 to the coordinators, on the Ingress or on its Service. See docs/deploy.md.
  annotations: {}
  serviceAnnotations: {}
httpRoute:  # Needs Gateway API 1.4 or later.
  enabled: false
  parentRefs: []  # An HTTPS listener, such as [{name: public, namespace: gateways, sectionName: https}].
  hostnames: []
  caConfigMap: ""  # With ca.crt, the authority of the coordinators' certificate.
  annotations: {}

# Whether the workers' nodes run the kubelet with --cpu-manager-policy=static, which gives a Guaranteed pod cores of
# its own. Only then can a pod have several cores, with a process pinned to each.
staticCpuManager: false

# What each pool below starts from.
workerDefaults:
  cpus: 1
  cpuRequest: null  # All of cpus; or for evaluation 100m, unless there is autoscaling or staticCpuManager.
  memoryMiBPerCpu: 192
  replicas: null  # 2, or 1 for evaluation and for cards.
  maxUnavailable: 1  # Of the disruption budget.
  strategy: {}  # The Deployment's. Empty adds new pods before it removes old ones. hsmPools do not start from this one.
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 16
    targetCpuPercent: 60
  args: []  # More options of keymill-worker.
  env: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  egress: []  # NetworkPolicy rules beyond DNS and the coordinators, as a network HSM needs.

# Software workers, by the pool's name.
workerPools:
  default: {}

# Workers that each front a card. Beside the fields above a pool has:
#   backend: pkcs11 or cryptech      group: the cards that hold the same keys
#   resource: what the device plugin calls one card      image: one that holds the vendor's module
#   pinSecret: mounted at /etc/keymill/pin      supplementalGroups: who may open the device
hsmPools: {}

networkPolicy:
  enabled: true
  # Peers that may call Keymill, and those that may read its metrics. Both start as the release's own namespace.
  clients:
    - podSelector: {}
  httpClients: []  # Further peers, such as an Ingress controller or a Gateway, that may reach only the HTTP port.
  kmipClients: []  # Further peers, such as an ipBlock of appliances, that may reach only the KMIP port.
  monitoring:
    - podSelector: {}

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# A CronJob that writes a backup to a volume, verifies it, and then deletes the oldest ones.
backup:
  enabled: false
  volume: {}  # A volume source, such as {persistentVolumeClaim: {claimName: keymill-backups}}.
  schedule: "0 2 * * *"
  timeZone: ""  # Empty is that of the control plane, usually UTC.
  keep: 30  # The number of backups. 0 keeps them all.
  timeoutSeconds: 3600
  resources:
    requests: {cpu: 100m, memory: 128Mi}

# A Job that saturates the cluster, after each install or upgrade. It makes keys of its own, and leaves them.
bench:
  enabled: false
  # Empty runs 'keymill-bench load' with the next three values, and logs its throughput.
  # "nodes" runs 'keymill-bench experiment nodes --existing', and keeps its report in the pod.
  experiment: ""
  op: aes-gcm-encrypt
  inFlight: 256
  seconds: 30
  args: []  # More options of either command, such as --quick and --drain for the experiment.
  keepReportSeconds: 3600
  resources:
    requests: {cpu: "1", memory: 128Mi}
  nodeSelector: {}
  tolerations: []

# With "token", for `helm test` and the bench. Empty uses the admin token's Secret.
clientTokenSecret: ""

# Only for evaluation. Any image with sh, initdb and postgres on its PATH will do.
postgresql:
  image: postgres:17
  uid: 999
  storage: 2Gi
  storageClass: ""
