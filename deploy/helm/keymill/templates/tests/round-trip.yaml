apiVersion: v1
kind: Pod
metadata:
  {{- include "keymill.metadata" (list . "client" "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    {{- /* Uninstalling leaves hooks alone. Before 4.1, Helm would delete the pod before 'helm test --logs' has read it. */}}
    helm.sh/hook-delete-policy: before-hook-creation{{ if semverCompare ">=4.1-0" .Capabilities.HelmVersion.Version }},hook-succeeded,hook-failed{{ end }}
spec:
  {{- include "keymill.pod" (dict "root" .) | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: client
      {{- include "keymill.clientContainer" (dict "root" .) | nindent 6 }}
      command:
        - sh
        - -ec
        - |
          kmsctl cluster status
          kmsctl key describe helm-test >/dev/null 2>&1 || kmsctl key create helm-test --type aes256-gcm96
          test "$(echo round trip | kmsctl encrypt helm-test | kmsctl decrypt helm-test)" = "round trip"
          echo "encrypted and decrypted with the key helm-test"
      resources:
        requests: {cpu: 50m, memory: 32Mi}
  volumes:
    {{- include "keymill.clientVolumes" . | nindent 4 }}
