# A production release. docs/deploy.md shows how to make the Secrets.
image:
  repository: keymill
rootKey:
  existingSecret: keymill-root-key
database:
  existingSecret: keymill-database
  caSecret: keymill-database-ca
adminToken:
  existingSecret: keymill-admin-token
tls:
  coordinatorSecret: keymill-coordinator-tls
  workerSecret: keymill-worker-tls

coordinator:
  replicas: 3
staticCpuManager: true
workerPools:
  default:
    cpus: 2
    nodeSelector: {example.com/cpu-manager: static}  # Your label for the nodes that have the static CPU manager.
    autoscaling: {enabled: true, maxReplicas: 8}
hsmPools:
  vault-room:
    backend: cryptech
    group: signing
    replicas: 2
    nodeSelector: {example.com/hsm: cryptech}
    resource: example.com/cryptech
    supplementalGroups: [20]  # The device keeps its owner on the node: root and the group dialout, 20 on Debian.
    pinSecret: keymill-card-pin
    args: [--card-device=/dev/ttyUSB0, --card-pin-file=/etc/keymill/pin/pin]

networkPolicy:
  clients:
    - namespaceSelector: {matchLabels: {keymill-client: "true"}}
  monitoring:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
