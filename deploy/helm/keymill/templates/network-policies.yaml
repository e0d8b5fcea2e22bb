{{- if .Values.networkPolicy.enabled }}
{{- $ports := include "keymill.ports" . | fromYaml }}
{{- $pods := dict }}
{{- range $component := list "coordinator" "worker" "client" "init" "backup" "postgresql" }}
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
    {{- with .Values.networkPolicy.httpClients }}
    - from: {{ toJson . }}
      ports: [{port: {{ $ports.vault }}}]
    {{- end }}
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
    # A policy sees the port behind a Service, and OpenShift's DNS pods listen on 5353.
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: openshift-dns}}
      ports: [{port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
    {{- range $pool.egress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- range $component := list "init" (and (.Values.backup).enabled "backup") | compact }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "keymill.metadata" (list $ $component $component) | nindent 2 }}
spec:
  podSelector: {{ get $pods $component }}
  policyTypes: [Ingress]
{{- end }}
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
        - podSelector: {{ $pods.backup }}
      ports: [{port: 5432}]
{{- end }}
{{- end }}
