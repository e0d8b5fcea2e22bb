# It is bound to no role.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "keymill.metadata" (list . "account" "") | nindent 2 }}
automountServiceAccountToken: false
