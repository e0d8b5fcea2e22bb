{{- if .Values.networkPolicy.enabled }}
{{- $ports := include "keymill.ports" . | fromYaml }}
{{- $pods := dict }}
{{- range $component := list "coordinator" "worker" "client" "init" "postgresql" }}
{{- $_ := set $pods $component (dict "matchLabels" (include "keymill.selector" (list $ $component) | fromYaml) | toJson) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "keymill.metadata" (list . "coordinator" "coordinator") | nindent 2 }}
spec:
  podSelector: {{ $pods.coordinator }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {{ $pods.client }}
        {{- range .Values.networkPolicy.clients }}
        - {{ toJson . }}
        {{- end }}
      ports: [{port: {{ $ports.nng }}}, {port: {{ $ports.grpc }}}, {port: {{ $ports.vault }}}]
    {{- with and $ports.kmip (concat (.Values.networkPolicy.clients | default list) (.Values.networkPolicy.kmipClients | default list)) }}
    - from: {{ toJson . }}
      ports: [{port: {{ $ports.kmip }}}]
    {{- end }}
    - from:
        - podSelector: {{ $pods.worker }}
      ports: [{port: {{ $ports.workers }}}]
    {{- with .Values.networkPolicy.monitoring }}
    - from: {{ toJson . }}
      ports: [{port: {{ $ports.metrics }}}]
    {{- end }}
{{- range $name, $pool := include "keymill.pools" . | fromJson }}
---
# Workers hold the root key. Nothing may call them but their node's probes, and they reach only DNS and coordinators.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "keymill.metadata" (list $ "worker" (printf "worker-%s" $name)) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "keymill.selector" (list $ "worker") | nindent 6 }}
      keymill/pool: {{ quote $name }}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - podSelector: {{ $pods.coordinator }}
      ports: [{port: {{ $ports.workers }}}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- range $pool.egress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "keymill.metadata" (list . "init" "init") | nindent 2 }}
spec:
  podSelector: {{ $pods.init }}
  policyTypes: [Ingress]
{{- if and .Values.evaluation (not .Values.database.existingSecret) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "keymill.metadata" (list . "postgresql" "postgresql") | nindent 2 }}
spec:
  podSelector: {{ $pods.postgresql }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {{ $pods.coordinator }}
        - podSelector: {{ $pods.init }}
      ports: [{port: 5432}]
{{- end }}
{{- end }}
