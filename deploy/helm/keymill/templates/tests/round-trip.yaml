{{- define "keymill.testScript" -}}
kmsctl cluster status
kmsctl key describe helm-test >/dev/null 2>&1 || kmsctl key create helm-test --type aes256-gcm96
test "$(echo round trip | kmsctl encrypt helm-test | kmsctl decrypt helm-test)" = "round trip"
echo "encrypted and decrypted with the key helm-test"
{{- end }}
{{- $command := list "sh" "-ec" (include "keymill.testScript" .) }}
{{- $resources := dict "requests" (dict "cpu" "50m" "memory" "32Mi") }}
apiVersion: v1
kind: Pod
metadata:
  {{- include "keymill.metadata" (list . "client" "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "keymill.clientPod" (dict "root" . "command" $command "resources" $resources) | nindent 2 }}
