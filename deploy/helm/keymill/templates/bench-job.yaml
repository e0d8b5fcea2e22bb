{{- if .Values.bench.enabled }}
{{- $bench := .Values.bench }}
{{- $command := list "keymill-bench" "load" "--json" "--op" $bench.op "--in-flight" (toString (int $bench.inFlight)) "--seconds" (toString (int $bench.seconds)) }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "keymill.metadata" (list . "client" (printf "bench-%s" (include "keymill.jobSuffix" .))) | nindent 2 }}
spec:
  backoffLimit: 4
  template:
    metadata:
      labels:
        {{- include "keymill.labels" (list . "client") | nindent 8 }}
    spec:
      {{- include "keymill.clientPod" (dict "root" . "command" $command "resources" $bench.resources) | nindent 6 }}
{{- end }}
