{{- $ports := include "keymill.ports" . | fromYaml }}
{{- $secrets := include "keymill.secrets" . | fromYaml }}
{{- range $name, $pool := include "keymill.pools" . | fromJson }}
{{- $metadata := include "keymill.metadata" (list $ "worker" (printf "worker-%s" $name)) }}
{{- $selector := printf "%s\nkeymill/pool: %q" (include "keymill.selector" (list $ "worker")) $name }}
{{- $software := eq $pool.backend "software" }}
{{- $resources := dict "cpu" (toString (int $pool.cpus)) "memory" (printf "%dMi" (mul $pool.cpus $pool.memoryMiBPerCpu)) }}
{{- with $pool.resource }}{{ $_ := set $resources . "1" }}{{ end }}
{{- /* The autoscaler measures against the request, and cores of its own need a request that equals the limit. */}}
{{- $sharesCpus := and $.Values.evaluation (not $.Values.staticCpuManager) (not $pool.autoscaling.enabled) }}
{{- $cpuRequest := $pool.cpuRequest | default (ternary "100m" $resources.cpu $sharesCpus) | toString }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  {{- if not $pool.autoscaling.enabled }}
  replicas: {{ ternary (ternary 1 2 $.Values.evaluation) $pool.replicas (kindIs "invalid" $pool.replicas) }}
  {{- end }}
  strategy:
    {{- if $pool.strategy }}
    {{- toYaml $pool.strategy | nindent 4 }}
    {{- else if $software }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
    {{- else }}
    # A card has one owner, so the old pod goes first.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "keymill.podLabels" (list $ "worker" $pool) | nindent 8 }}
        keymill/pool: {{ quote $name }}
      annotations: {{ toJson $pool.podAnnotations }}
    spec:
      {{- include "keymill.pod" (dict "root" $ "pod" $pool) | nindent 6 }}
      {{- include "keymill.spread" $selector | nindent 6 }}
      containers:
        - name: worker
          {{- include "keymill.container" (dict "root" $ "image" $pool.image) | nindent 10 }}
          command: [keymill-worker]
          args:
            - --coordinator=tls+tcp://{{ include "keymill.coordinatorsHost" $ }}:{{ $ports.workers }}
            {{- include "keymill.rootKeyArgs" $ | trim | nindent 12 }}
            - --tls-cert=/etc/keymill/tls/tls.crt
            - --tls-key=/etc/keymill/tls/tls.key
            - --tls-ca=/etc/keymill/coordinator-ca/ca.crt
            - --health-listen={{ $.Values.listenHost }}:{{ $ports.metrics }}
            - --log-level={{ $.Values.logLevel }}
            - --backend={{ $pool.backend }}
            {{- with $pool.group }}
            - {{ printf "--group=%s" . | quote }}
            {{- end }}
            {{- if $.Values.staticCpuManager }}
            - --cpus=all
            {{- end }}
            {{- range $pool.args }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- include "keymill.nodeEnv" $ | nindent 12 }}
            {{- if $.Values.staticCpuManager }}
            # For a pod that gets no cores of its own after all. An image of release 1.0.0 would refuse this as a flag.
            - {name: KEYMILL_MAX_CPUS, value: {{ quote $resources.cpu }}}
            {{- end }}
            {{- range $pool.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $ports.metrics }}}
          {{- include "keymill.probes" $ | nindent 10 }}
          resources:
            requests: {{ merge (dict "cpu" $cpuRequest) $resources | toJson }}
            limits: {{ toJson $resources }}
          volumeMounts:
            {{- include "keymill.mounts" (list "root-key" "tls" "coordinator-ca" (and $pool.pinSecret "pin")) | trim | nindent 12 }}
            {{- range $pool.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- include "keymill.rootKeyVolume" $ | nindent 8 }}
        {{- include "keymill.secretVolume" (list "tls" $secrets.workerTls "tls.crt" "tls.key") | nindent 8 }}
        {{- include "keymill.secretVolume" (list "coordinator-ca" $secrets.coordinatorTls "ca.crt") | nindent 8 }}
        {{- with $pool.pinSecret }}
        {{- include "keymill.secretVolume" (list "pin" .) | nindent 8 }}
        {{- end }}
        {{- range $pool.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- $metadata | nindent 2 }}
spec:
  maxUnavailable: {{ $pool.maxUnavailable }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
{{- if $pool.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- $metadata | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ ($metadata | fromYaml).name }}}
  minReplicas: {{ $pool.autoscaling.minReplicas }}
  maxReplicas: {{ $pool.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $pool.autoscaling.targetCpuPercent }}}
{{- end }}
{{- end }}
