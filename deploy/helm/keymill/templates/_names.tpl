{{/* Short enough that every suffix, a pool's name included, stays within 63 characters. */}}
{{- define "keymill.name" -}}
{{- $name := .Values.fullnameOverride | default (ternary .Release.Name (printf "%s-keymill" .Release.Name) (contains "keymill" .Release.Name)) | replace "." "-" -}}
{{- if gt (len $name) 39 }}{{ $name | trunc 32 | trimSuffix "-" }}-{{ sha256sum $name | trunc 6 }}{{ else }}{{ $name }}{{ end -}}
{{- end }}

{{- define "keymill.ports" -}}
nng: 7100
workers: 7101
grpc: 7102
vault: 8200
metrics: 7103
{{- if (.Values.kmip).enabled }}
kmip: 5696
{{- end }}
{{- end }}

{{/* These three take (list $ COMPONENT), and the last also the object's name after the release's. */}}
{{- define "keymill.selector" -}}
app.kubernetes.io/name: keymill
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "keymill.labels" -}}
{{ include "keymill.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "keymill.metadata" -}}
name: {{ include "keymill.name" (first .) }}{{ with index . 2 }}-{{ . }}{{ end }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "keymill.labels" . | nindent 2 }}
{{- end }}

{{/*
Takes (list $ COMPONENT NAME). A Job cannot be changed, so each revision and each set of values gets a new one.
Helm forgets the Jobs of an upgrade that failed. With the ServiceAccount as their owner, they still go with the release.
*/}}
{{- define "keymill.jobMetadata" -}}
{{- $root := first . }}
{{- $suffix := list $root.Release.Revision $root.Chart.Version $root.Values | toJson | sha256sum | trunc 8 }}
{{- with and $root.Release.IsUpgrade (lookup "v1" "ServiceAccount" $root.Release.Namespace (include "keymill.name" $root)) -}}
ownerReferences:
  - {apiVersion: v1, kind: ServiceAccount, name: {{ quote .metadata.name }}, uid: {{ quote .metadata.uid }}}
{{ end -}}
{{ include "keymill.metadata" (list $root (index . 1) (printf "%s-%s" (index . 2) $suffix)) }}
{{- end }}

{{/* Takes (list $ COMPONENT VALUES). The chart's own labels win over podLabels, since selectors depend on them. */}}
{{- define "keymill.podLabels" -}}
{{ merge (include "keymill.labels" . | fromYaml) (omit ((index . 2).podLabels | default dict) "keymill/pool") | toYaml }}
{{- end }}

{{/* Every coordinator, ready or not. */}}
{{- define "keymill.coordinatorsHost" -}}
{{ include "keymill.name" . }}-coordinators.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "keymill.dnsNames" -}}
{{- $names := list "localhost" }}
{{- range $service := list (include "keymill.name" .) (printf "%s-coordinators" (include "keymill.name" .)) }}
{{- $short := printf "%s.%s" $service $.Release.Namespace }}
{{- $names = concat $names (list $service $short (printf "%s.svc" $short) (printf "%s.svc.%s" $short $.Values.clusterDomain)) }}
{{- end }}
{{- concat $names .Values.tls.extraDnsNames | toJson }}
{{- end }}

{{/* The name of each Secret: the operator's, or else the one that evaluation mode or cert-manager makes. */}}
{{- define "keymill.secrets" -}}
{{- $name := include "keymill.name" . }}
{{- $ownDatabase := and .Values.evaluation (not .Values.database.existingSecret) }}
{{- $adminToken := .Values.adminToken.existingSecret | default (printf "%s-admin-token" $name) }}
rootKey: {{ .Values.rootKey.existingSecret | default (printf "%s-root-key" $name) | quote }}
database: {{ .Values.database.existingSecret | default (printf "%s-database" $name) | quote }}
databaseCa: {{ ternary (printf "%s-postgresql-tls" $name) .Values.database.caSecret $ownDatabase | quote }}
adminToken: {{ $adminToken | quote }}
clientToken: {{ .Values.clientTokenSecret | default $adminToken | quote }}
coordinatorTls: {{ .Values.tls.coordinatorSecret | default (printf "%s-coordinator-tls" $name) | quote }}
workerTls: {{ .Values.tls.workerSecret | default (printf "%s-worker-tls" $name) | quote }}
{{- if (.Values.kmip).enabled }}
kmipClientCa: {{ .Values.kmip.clientCaSecret | default .Values.tls.clientCaSecret | quote }}
kmipTls: {{ .Values.kmip.tlsSecret | default "" | quote }}
{{- end }}
{{- end }}

{{/* Every pool by its name, with the defaults filled in. */}}
{{- define "keymill.pools" -}}
{{- $pools := dict }}
{{- range $name, $pool := .Values.workerPools }}
{{- $base := mergeOverwrite (dict "backend" "software") (deepCopy $.Values.workerDefaults) }}
{{- $_ := set $pools $name (mergeOverwrite $base (deepCopy $pool)) }}
{{- end }}
{{- range $name, $pool := .Values.hsmPools }}
{{- if hasKey $pools $name }}{{ fail (printf "the pool %q is in both workerPools and hsmPools" $name) }}{{ end }}
{{- $base := mergeOverwrite (omit (deepCopy $.Values.workerDefaults) "strategy") (dict "replicas" 1 "autoscaling" (dict "enabled" false)) }}
{{- $_ := set $pools $name (mergeOverwrite $base (deepCopy $pool)) }}
{{- end }}
{{- toJson $pools }}
{{- end }}
