{{- if .Values.tls.certManager.enabled }}
{{- $name := include "keymill.name" . }}
{{- $secrets := include "keymill.secrets" . | fromYaml }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "keymill.metadata" (list . "tls" "self-signed") | nindent 2 }}
spec:
  selfSigned: {}
{{- range $role := list "coordinator" "worker" }}
{{- $issuer := and (eq $role "coordinator") $.Values.tls.certManager.coordinatorIssuerRef }}
{{- if not $issuer }}
---
# An authority for this role alone, so that no other certificate can pass for one of its own.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "keymill.metadata" (list $ "tls" (printf "%s-ca" $role)) | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}-{{ $role }}-ca
  secretName: {{ $name }}-{{ $role }}-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "keymill.metadata" (list $ "tls" (printf "%s-ca" $role)) | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-{{ $role }}-ca}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "keymill.metadata" (list $ "tls" $role) | nindent 2 }}
spec:
  commonName: {{ $name }}-{{ $role }}
  secretName: {{ get $secrets (printf "%sTls" $role) }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ $issuer | default (dict "kind" "Issuer" "name" (printf "%s-%s-ca" $name $role)) | toJson }}
  {{- if eq $role "coordinator" }}
  usages: [digital signature, server auth]
  dnsNames: {{ include "keymill.dnsNames" $ }}
  {{- else }}
  usages: [digital signature, client auth]
  dnsNames: [{{ $name }}-worker]
  {{- end }}
{{- end }}
{{- end }}
