{{/* The two kinds of pod that run a command and end: those that call Keymill, and those that open its database. */}}

{{/* A container's fields for calling Keymill. Takes (dict "root" $), and optionally further "mounts". */}}
{{- define "keymill.clientContainer" -}}
{{ include "keymill.container" (dict "root" .root) }}
env:
  - name: KEYMILL_ADDR
    value: tls+tcp://{{ include "keymill.coordinatorsHost" .root }}:{{ (include "keymill.ports" .root | fromYaml).nng }}
  - {name: KEYMILL_CA_FILE, value: /etc/keymill/coordinator-ca/ca.crt}
  - {name: KEYMILL_TOKEN_FILE, value: /etc/keymill/token/token}
volumeMounts:
  {{- include "keymill.mounts" (list "coordinator-ca" "token") | trim | nindent 2 }}
  {{- range .mounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "keymill.clientVolumes" -}}
{{- $secrets := include "keymill.secrets" . | fromYaml -}}
{{ include "keymill.secretVolume" (list "coordinator-ca" $secrets.coordinatorTls "ca.crt") }}
{{ include "keymill.secretVolume" (list "token" $secrets.clientToken "token") }}
{{- end }}

{{/*
The template of a pod that holds both the database's URL and the root key. It runs where the coordinators do, and has
their labels, variables and volumes, since any of those may be what lets it reach the database. It leaves out their
claims, which may be attached to another node.
Takes (dict "root" $ "component" NAME "restartPolicy" POLICY "command" LIST "resources" MAP "volume" MAP "mount" MAP),
and optionally "env". The command gets the options that name the database and the root key.
*/}}
{{- define "keymill.offlinePod" -}}
{{- $coordinator := .root.Values.coordinator }}
{{- $volumes := dict }}
{{- range $coordinator.volumes }}
{{- if not .persistentVolumeClaim }}{{ $_ := set $volumes .name . }}{{ end }}
{{- end -}}
metadata:
  labels:
    {{- include "keymill.podLabels" (list .root .component $coordinator) | nindent 4 }}
spec:
  {{- include "keymill.pod" (dict "root" .root "pod" $coordinator) | nindent 2 }}
  restartPolicy: {{ .restartPolicy }}
  containers:
    - name: {{ .component }}
      {{- include "keymill.container" (dict "root" .root) | nindent 6 }}
      command:
        {{- toYaml .command | nindent 8 }}
      args:
        - --database-url-file=/etc/keymill/database/{{ .root.Values.database.urlKey }}
        {{- include "keymill.rootKeyArgs" .root | trim | nindent 8 }}
      env:
        {{- include "keymill.coordinatorEnv" .root | nindent 8 }}
        {{- range concat (.env | default list) ($coordinator.env | default list) }}
        - {{ toJson . }}
        {{- end }}
      resources: {{ toJson .resources }}
      volumeMounts:
        {{- include "keymill.databaseMounts" .root | nindent 8 }}
        {{- include "keymill.mounts" (list "root-key") | trim | nindent 8 }}
        - {{ toJson .mount }}
        {{- range $coordinator.volumeMounts }}
        {{- if hasKey $volumes .name }}
        - {{ toJson . }}
        {{- end }}
        {{- end }}
  volumes:
    {{- include "keymill.databaseVolumes" .root | nindent 4 }}
    {{- include "keymill.rootKeyVolume" .root | nindent 4 }}
    - {{ toJson .volume }}
    {{- range $volumes }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
