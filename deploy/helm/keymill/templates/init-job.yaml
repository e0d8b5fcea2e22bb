{{- $token := include "keymill.secretVolume" (list "admin-token" (include "keymill.secrets" . | fromYaml).adminToken) | fromYamlArray | first }}
{{- /* Only the first run needs the token. */}}
{{- $_ := set $token.secret "optional" true }}
{{- /* The wait is a variable, because an image of release 1.0.0 ignores it, and would refuse the flag. */}}
{{- $pod := dict "root" . "component" "init" "restartPolicy" "OnFailure"
      "command" (list "kmsctl" "init" "--token-file=/etc/keymill/admin-token/token")
      "env" (list (dict "name" "KEYMILL_DATABASE_WAIT" "value" "30m"))
      "resources" (dict "requests" (dict "cpu" "100m" "memory" "64Mi") "limits" (dict "memory" "256Mi"))
      "volume" $token
      "mount" (dict "name" "admin-token" "mountPath" "/etc/keymill/admin-token" "readOnly" true) }}
# Sets a new database up, or migrates its schema. It cannot make a root key: that mount is read-only.
# It is no hook: before the release, evaluation mode has no database yet, and --wait never reaches a hook after it.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "keymill.jobMetadata" (list . "init" "init") | nindent 2 }}
spec:
  backoffLimit: 10
  template:
    {{- include "keymill.offlinePod" $pod | nindent 4 }}
