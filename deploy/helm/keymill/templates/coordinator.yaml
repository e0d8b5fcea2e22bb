{{- $values := .Values.coordinator }}
{{- $ports := include "keymill.ports" . | fromYaml }}
{{- $secrets := include "keymill.secrets" . | fromYaml }}
{{- $selector := include "keymill.selector" (list . "coordinator") }}
{{- if and $values.usageLogTo $values.auditVolume }}
{{- fail "set either coordinator.usageLogTo or coordinator.auditVolume: the usage log goes to one place" }}
{{- end }}
{{- if and (has "syslog" (list $values.auditLogTo $values.usageLogTo)) (not $values.syslogSocket) }}
{{- fail "a pod has no /dev/log: set coordinator.syslogSocket, and mount it with coordinator.volumes and volumeMounts" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "keymill.metadata" (list . "coordinator" "coordinator") | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  minReadySeconds: {{ dig "minReadySeconds" 35 $values }}
  strategy: {{ $values.strategy | default (dict "rollingUpdate" (dict "maxUnavailable" 0 "maxSurge" 1)) | toJson }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "keymill.podLabels" (list . "coordinator" $values) | nindent 8 }}
      annotations: {{ toJson $values.podAnnotations }}
    spec:
      {{- include "keymill.pod" (dict "root" . "pod" $values) | nindent 6 }}
      {{- include "keymill.spread" $selector | nindent 6 }}
      terminationGracePeriodSeconds: 40
      containers:
        - name: coordinator
          {{- include "keymill.container" (dict "root" .) | nindent 10 }}
          command: [keymill-coordinator]
          args:
            - --database-url-file=/etc/keymill/database/{{ .Values.database.urlKey }}
            - --listen=tls+tcp://{{ .Values.listenHost }}:{{ $ports.nng }}
            - --worker-listen=tls+tcp://{{ .Values.listenHost }}:{{ $ports.workers }}
            - --grpc-listen={{ .Values.listenHost }}:{{ $ports.grpc }}
            - --vault-listen={{ .Values.listenHost }}:{{ $ports.vault }}
            - --metrics-listen={{ .Values.listenHost }}:{{ $ports.metrics }}
            - --tls-cert=/etc/keymill/tls/tls.crt
            - --tls-key=/etc/keymill/tls/tls.key
            - --worker-ca=/etc/keymill/worker-ca/ca.crt
            - --log-level={{ .Values.logLevel }}
            {{- if .Values.tls.clientCaSecret }}
            - --client-ca=/etc/keymill/client-ca/ca.crt
            {{- end }}
            {{- if $ports.kmip }}
            - --kmip-listen={{ .Values.listenHost }}:{{ $ports.kmip }}
            - --kmip-client-ca=/etc/keymill/kmip-client-ca/ca.crt
            - --kmip-tls-min-version={{ .Values.kmip.tlsMinVersion | default "1.3" }}
            {{- end }}
            {{- if $secrets.kmipTls }}
            - --kmip-tls-cert=/etc/keymill/kmip-tls/tls.crt
            - --kmip-tls-key=/etc/keymill/kmip-tls/tls.key
            {{- end }}
            {{- with .Values.kubernetesLogin.issuer }}
            - {{ printf "--jwt-issuer=%s" . | quote }}
            - --jwt-keys=/etc/keymill/jwt-keys/jwks.json
            {{- end }}
            {{- if $values.auditVolume }}
            - --audit-dir=/var/log/keymill/$(POD_NAME)
            {{- end }}
            {{- with $values.auditLogTo }}
            - --audit-log-to={{ . }}
            {{- end }}
            {{- with $values.usageLogTo }}
            - --usage-log-to={{ . }}
            {{- end }}
            {{- with $values.syslogSocket }}
            - {{ printf "--syslog-socket=%s" . | quote }}
            {{- end }}
            {{- range $values.args }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- include "keymill.coordinatorEnv" . | nindent 12 }}
            {{- with include "keymill.frontThreads" $values }}
            # A variable, because an image of release 1.0.0 ignores it, and would refuse the flag.
            - {name: KEYMILL_FRONT_THREADS, value: {{ quote . }}}
            {{- end }}
            {{- if (.Values.console).enabled }}
            - {name: KEYMILL_CONSOLE, value: "true"}
            {{- end }}
            {{- range $values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            {{- range $name, $port := $ports }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          {{- include "keymill.probes" . | nindent 10 }}
          {{- if semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version }}
          # Lets the Service drop the pod before it stops listening.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          resources: {{ toJson $values.resources }}
          volumeMounts:
            {{- include "keymill.databaseMounts" . | nindent 12 }}
            {{- include "keymill.mounts" (list "tls" "worker-ca" (and .Values.tls.clientCaSecret "client-ca") (and .Values.kubernetesLogin.issuer "jwt-keys") (and $ports.kmip "kmip-client-ca") (and $secrets.kmipTls "kmip-tls")) | trim | nindent 12 }}
            {{- if $values.auditVolume }}
            - {name: audit, mountPath: /var/log/keymill}
            {{- end }}
            {{- range $values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- include "keymill.databaseVolumes" . | nindent 8 }}
        {{- include "keymill.secretVolume" (list "tls" $secrets.coordinatorTls "tls.crt" "tls.key") | nindent 8 }}
        {{- include "keymill.secretVolume" (list "worker-ca" $secrets.workerTls "ca.crt") | nindent 8 }}
        {{- with .Values.tls.clientCaSecret }}
        {{- include "keymill.secretVolume" (list "client-ca" . "ca.crt") | nindent 8 }}
        {{- end }}
        {{- with $secrets.kmipClientCa }}
        {{- include "keymill.secretVolume" (list "kmip-client-ca" . "ca.crt") | nindent 8 }}
        {{- end }}
        {{- with $secrets.kmipTls }}
        {{- include "keymill.secretVolume" (list "kmip-tls" . "tls.crt" "tls.key") | nindent 8 }}
        {{- end }}
        {{- with .Values.kubernetesLogin.keysConfigMap }}
        - {name: jwt-keys, configMap: {name: {{ quote . }}}}
        {{- end }}
        {{- with $values.auditVolume }}
        - {{ merge (dict "name" "audit") . | toJson }}
        {{- end }}
        {{- range $values.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "keymill.metadata" (list . "coordinator" "coordinator") | nindent 2 }}
spec:
  maxUnavailable: {{ $values.maxUnavailable }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
