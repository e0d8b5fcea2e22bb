# Brings a single PostgreSQL, and generates the root key, an admin token and certificates, once. Not for keys that
# matter: the database has no standby and no backup, and Helm's release record holds a copy of the root key.
evaluation: false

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
    limits: {memory: 1Gi}
  # Threads for clients' connections, from 1 to 64. null follows the CPU limit above, or without one the request:
  # 1 thread for up to 2 CPUs, and otherwise one fewer than the CPUs, up to 16.
  frontThreads: null
  maxUnavailable: 1
  minReadySeconds: 35  # A rollout waits this long after each new pod, so that every worker finds it through DNS.
  auditVolume: {}  # A volume source. With one, each operation on data is recorded in it, in a folder for each pod.
  auditLogTo: ""  # "stdout" or "syslog" also sends the audit log of changes and denials there, as JSON lines.
  usageLogTo: ""  # Likewise a record of each operation on data, in place of auditVolume.
  syslogSocket: ""  # For "syslog": the path of a Unix datagram socket, which volumes and volumeMounts must bring into the pod.
  args: []  # More options of keymill-coordinator.
  env: []  # More variables, such as HTTPS_PROXY and NO_PROXY for reaching issuers.
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}
  priorityClassName: ""

service:
  type: ClusterIP
  annotations: {}

# Whether the workers' nodes run the kubelet with --cpu-manager-policy=static, which gives a Guaranteed pod cores of
# its own. Only then can a pod have several cores, with a process pinned to each.
staticCpuManager: false

# What each pool below starts from.
workerDefaults:
  cpus: 1
  memoryMiBPerCpu: 192
  replicas: null  # 2, or 1 for evaluation and for cards.
  maxUnavailable: 1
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
  kmipClients: []  # Further peers, such as an ipBlock of appliances, that may reach only the KMIP port.
  monitoring:
    - podSelector: {}

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# A Job that loads the cluster and logs its throughput. It makes keys of its own, and leaves them.
bench:
  enabled: false
  op: aes-gcm-encrypt
  inFlight: 256
  seconds: 30
  resources:
    requests: {cpu: "1", memory: 128Mi}

# With "token", for `helm test` and the bench. Empty uses the admin token's Secret.
clientTokenSecret: ""

# Only for evaluation. Any image with sh, initdb and postgres on its PATH will do.
postgresql:
  image: postgres:17
  uid: 999
  storage: 2Gi
  storageClass: ""
