{{- $ports := include "keymill.ports" . | fromYaml }}
# For clients.
apiVersion: v1
kind: Service
metadata:
  {{- include "keymill.metadata" (list . "service" "") | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "keymill.selector" (list . "coordinator") | nindent 4 }}
  ports:
    {{- range $name := list "nng" "grpc" "vault" (and $ports.kmip "kmip") | compact }}
    - {name: {{ $name }}, port: {{ get $ports $name }}, targetPort: {{ $name }}, appProtocol: tls}
    {{- end }}
---
# Every coordinator's own address: workers and libkeymill dial all of them, and Prometheus reads each.
apiVersion: v1
kind: Service
metadata:
  {{- include "keymill.metadata" (list . "coordinator" "coordinators") | nindent 2 }}
spec:
  clusterIP: None
  # A coordinator is ready only once a worker has found it.
  publishNotReadyAddresses: true
  selector:
    {{- include "keymill.selector" (list . "coordinator") | nindent 4 }}
  ports:
    {{- range $name := list "nng" "workers" "metrics" }}
    - {name: {{ $name }}, port: {{ get $ports $name }}, targetPort: {{ $name }}}
    {{- end }}
