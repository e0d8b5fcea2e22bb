# For kube-apiserver's --encryption-provider-config. The first provider writes; identity reads what was stored before.
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets]
    providers:
      - kms: {apiVersion: v2, name: keymill, endpoint: "unix:///run/keymill/kms.sock", timeout: 3s}
      - identity: {}
