{{- /*
Each Secret is generated once. Helm keeps it on uninstall and takes it up again on the next install. It is immutable, so
that even a tool which renders the chart without looking at the cluster cannot replace it.
*/}}
{{- if .Values.evaluation }}
{{- $secrets := include "keymill.secrets" . | fromYaml }}
{{- $databaseHost := printf "%s-postgresql.%s.svc" (include "keymill.name" .) .Release.Namespace }}
{{- $fresh := dict }}
{{- $certificates := dict }}
{{- if not .Values.rootKey.existingSecret }}
{{- if and .Release.IsUpgrade (not (lookup "v1" "Secret" .Release.Namespace $secrets.rootKey)) }}
{{- fail (printf "the Secret %s is gone, and an upgrade never makes a root key: put it back. (For a dry run, use --dry-run=server.)" $secrets.rootKey) }}
{{- end }}
{{- $_ := set $fresh $secrets.rootKey (dict (first .Values.rootKey.keys) (printf "keymill-root-key:v1::%x\n" (randBytes 32 | b64dec))) }}
{{- end }}
{{- if not .Values.adminToken.existingSecret }}
{{- $_ := set $fresh $secrets.adminToken (dict "token" (randAlphaNum 43)) }}
{{- end }}
{{- if not .Values.database.existingSecret }}
{{- $password := randAlphaNum 32 }}
{{- $url := printf "postgresql://keymill:%s@%s:5432/postgres" $password $databaseHost }}
{{- $_ := set $fresh $secrets.database (dict "password" $password .Values.database.urlKey $url) }}
{{- $_ := set $certificates $secrets.databaseCa (list $databaseHost) }}
{{- end }}
{{- if not (or .Values.tls.certManager.enabled .Values.tls.coordinatorSecret) }}
{{- $_ := set $certificates $secrets.coordinatorTls (include "keymill.dnsNames" . | fromJsonArray) }}
{{- end }}
{{- if not (or .Values.tls.certManager.enabled .Values.tls.workerSecret) }}
{{- $_ := set $certificates $secrets.workerTls (list (printf "%s-worker" (include "keymill.name" .))) }}
{{- end }}
{{- range $name, $dnsNames := $certificates }}
{{- $authority := genCAWithKey (printf "%s-ca" $name) 3650 (genPrivateKey "ecdsa") }}
{{- $issued := genSignedCertWithKey $name nil $dnsNames 3650 $authority (genPrivateKey "ecdsa") }}
{{- $_ := set $fresh $name (dict "tls.crt" $issued.Cert "tls.key" $issued.Key "ca.crt" $authority.Cert) }}
{{- end }}

{{- range $name, $entries := $fresh }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "keymill.labels" (list $ "secret") | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
immutable: true
data:
  {{- with lookup "v1" "Secret" $.Release.Namespace $name }}
  {{- toYaml .data | nindent 2 }}
  {{- else }}
  {{- range $key, $value := $entries }}
  {{ $key }}: {{ b64enc $value }}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
