{{- define "keymill.image" -}}
{{ .Values.image.repository }}{{ with .Values.image.digest }}@{{ . }}{{ else }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ end }}
{{- end }}

{{/*
What every pod has. Takes (dict "root" $), and optionally the pod's values as "pod" and other "ids".
Values that are reused from release 1.0.0 lack platformAssignsIds, and the defaults of podSecurityContext. Only there does
a missing id get its default; elsewhere it was set to null.
*/}}
{{- define "keymill.pod" -}}
{{- $usualIds := dict "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532 }}
{{- $ids := dig "podSecurityContext" $usualIds .root.Values.AsMap }}
{{- if not (hasKey .root.Values.AsMap "platformAssignsIds") }}{{ $ids = mergeOverwrite $usualIds $ids }}{{ end }}
{{- $pod := .pod | default dict -}}
serviceAccountName: {{ include "keymill.name" .root }}
automountServiceAccountToken: false
# A Service named keymill would otherwise set KEYMILL_ variables, which the programs read as options.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- if not .root.Values.platformAssignsIds }}
  {{- range $field, $id := .ids | default $ids }}
  {{ $field }}: {{ int $id }}
  {{- end }}
  {{- end }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
  {{- with $pod.supplementalGroups }}
  supplementalGroups: {{ toJson . }}
  {{- end }}
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field := list "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $pod $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* What every container has. Takes (dict "root" $), and optionally another "image". */}}
{{- define "keymill.container" -}}
image: {{ .image | default (include "keymill.image" .root) | quote }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "keymill.probes" -}}
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 2
livenessProbe:
  httpGet: {path: /livez, port: metrics}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{/* Takes the pods' selector as YAML. */}}
{{- define "keymill.spread" -}}
topologySpreadConstraints:
  {{- range $key := list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - maxSkew: 1
    topologyKey: {{ $key }}
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- $ | nindent 8 }}
  {{- end }}
{{- end }}

{{- define "keymill.nodeEnv" -}}
- name: KEYMILL_NODE
  valueFrom:
    fieldRef: {fieldPath: spec.nodeName}
{{- end }}

{{/*
Takes the coordinator's values. Empty leaves the number to the coordinator, which sees a CPU limit but not a request.
For a request this applies the coordinator's own rule, since the pod would otherwise count all of the node's cores.
*/}}
{{- define "keymill.frontThreads" -}}
{{- $request := ((.resources).requests).cpu }}
{{- if .frontThreads }}
{{- int .frontThreads }}
{{- else if and $request (not ((.resources).limits).cpu) }}
{{- $quantity := toString $request }}
{{- $cpus := divf (trimSuffix "m" $quantity) (ternary 1000 1 (hasSuffix "m" $quantity)) | ceil | int }}
{{- sub $cpus 1 | max 1 | min 16 }}
{{- end }}
{{- end }}

{{/* Takes (list VOLUME SECRET ENTRY...). The pod sees only those entries. */}}
{{- define "keymill.secretVolume" -}}
- name: {{ first . }}
  secret:
    secretName: {{ index . 1 | quote }}
    defaultMode: 288  # 0440
    {{- with slice . 2 }}
    items:
      {{- range . }}
      - {key: {{ quote . }}, path: {{ quote . }}}
      {{- end }}
    {{- end }}
{{- end }}

{{/* Takes a list of volumes, and mounts each under /etc/keymill. */}}
{{- define "keymill.mounts" -}}
{{- range compact . }}
- {name: {{ . }}, mountPath: /etc/keymill/{{ . }}, readOnly: true}
{{- end }}
{{- end }}

{{/* The database, for coordinators and the init and backup Jobs only. */}}
{{- define "keymill.databaseVolumes" -}}
{{- $secrets := include "keymill.secrets" . | fromYaml -}}
{{ include "keymill.secretVolume" (list "database" $secrets.database .Values.database.urlKey) }}
{{- with $secrets.databaseCa }}
{{ include "keymill.secretVolume" (list "database-ca" . "ca.crt") }}
{{- end }}
{{- end }}

{{- define "keymill.databaseMounts" -}}
{{ include "keymill.mounts" (list "database" (and (include "keymill.secrets" . | fromYaml).databaseCa "database-ca")) | trim }}
{{- end }}

{{/* What the URL itself says comes before these. */}}
{{- define "keymill.databaseEnv" -}}
{{- if (include "keymill.secrets" . | fromYaml).databaseCa -}}
- {name: PGSSLMODE, value: verify-full}
- {name: PGSSLROOTCERT, value: /etc/keymill/database-ca/ca.crt}
{{- else -}}
- {name: PGSSLMODE, value: require}
{{- end }}
{{- end }}

{{/* The init and backup Jobs need all of these too: coordinator.env and a mount's subPathExpr may refer to them. */}}
{{- define "keymill.coordinatorEnv" -}}
{{ include "keymill.nodeEnv" . }}
{{ include "keymill.databaseEnv" . }}
- name: POD_NAME
  valueFrom:
    fieldRef: {fieldPath: metadata.name}
{{- end }}

{{/* The root key, for workers and the init and backup Jobs only. */}}
{{- define "keymill.rootKeyVolume" -}}
{{ include "keymill.secretVolume" (concat (list "root-key" (include "keymill.secrets" . | fromYaml).rootKey) .Values.rootKey.keys) }}
{{- end }}

{{- define "keymill.rootKeyArgs" -}}
{{- range .Values.rootKey.keys }}
- --root-key=/etc/keymill/root-key/{{ . }}
{{- end }}
{{- end }}
