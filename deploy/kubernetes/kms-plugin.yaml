# A static pod: copy it to /etc/kubernetes/manifests on each control-plane node, and set the image and --addr.
# The Keymill that it calls must run outside this cluster, which cannot read a Secret without it.
# docs/kubernetes-kms.md has the steps.
apiVersion: v1
kind: Pod
metadata:
  name: keymill-kms-plugin
  namespace: kube-system
spec:
  priorityClassName: system-node-critical
  # kube-apiserver needs it before there is a pod network or cluster DNS.
  hostNetwork: true
  dnsPolicy: Default
  enableServiceLinks: false
  securityContext:
    # The socket is its owner's alone, and kube-apiserver runs as root.
    runAsUser: 0
    runAsGroup: 0
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: plugin
      image: keymill:1.1.0
      command: [keymill-kms-plugin]
      args:
        - --addr=tls+tcp://kms.example.com:7100
        - --key=kubernetes
        - --ca-file=/etc/keymill/kms-plugin/coordinator-ca.crt
        - --token-file=/etc/keymill/kms-plugin/token
        - --socket=/run/keymill/kms.sock
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 128Mi}
      volumeMounts:
        - {name: credentials, mountPath: /etc/keymill/kms-plugin, readOnly: true}
        - {name: socket, mountPath: /run/keymill}
  volumes:
    - name: credentials
      hostPath: {path: /etc/keymill/kms-plugin, type: Directory}
    - name: socket
      hostPath: {path: /run/keymill, type: DirectoryOrCreate}
