{{- if .Values.bench.enabled }}
{{- $bench := .Values.bench }}
{{- $label := printf "keymill/bench: %s" ($bench.experiment | default "load") }}
{{- $report := dict "name" "report" "mountPath" "/report" }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "keymill.jobMetadata" (list . "client" "bench") | nindent 2 }}
    {{ $label }}
spec:
  backoffLimit: 4
  template:
    metadata:
      labels:
        {{- include "keymill.labels" (list . "client") | nindent 8 }}
        {{ $label }}
    spec:
      {{- include "keymill.pod" (dict "root" . "pod" $bench) | nindent 6 }}
      restartPolicy: Never
      {{- if $bench.experiment }}
      initContainers:
        - name: bench
          {{- include "keymill.clientContainer" (dict "root" . "mounts" (list $report)) | nindent 10 }}
          command: [keymill-bench, experiment, {{ $bench.experiment }}, --existing, --out=/report]
          args: {{ toJson ($bench.args | default list) }}
          resources: {{ toJson $bench.resources }}
      # Nothing can be copied out of a pod that has ended, so this container keeps it running. It holds no token.
      containers:
        - name: report
          {{- include "keymill.container" (dict "root" .) | nindent 10 }}
          command: [sh, -c, 'trap exit TERM; sleep {{ int (dig "keepReportSeconds" 3600 $bench) }} & wait']
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          volumeMounts:
            - {{ merge (dict "readOnly" true) $report | toJson }}
      {{- else }}
      containers:
        - name: client
          {{- include "keymill.clientContainer" (dict "root" .) | nindent 10 }}
          command: [keymill-bench, load, --json, {{ printf "--op=%s" $bench.op | quote }}, --in-flight={{ int $bench.inFlight }}, --seconds={{ int $bench.seconds }}]
          args: {{ toJson ($bench.args | default list) }}
          resources: {{ toJson $bench.resources }}
      {{- end }}
      volumes:
        {{- include "keymill.clientVolumes" . | nindent 8 }}
        {{- if $bench.experiment }}
        - {name: report, emptyDir: {sizeLimit: 64Mi}}
        {{- end }}
{{- end }}
