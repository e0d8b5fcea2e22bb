{{- /* The two ways to publish the HTTP port through a proxy. Either keeps TLS from the proxy to the coordinators. */}}
{{- $ingress := .Values.ingress | default dict }}
{{- $route := .Values.httpRoute | default dict }}
{{- $service := printf "%s-http" (include "keymill.name" .) }}
{{- $port := (include "keymill.ports" . | fromYaml).vault }}
{{- if or $ingress.enabled $route.enabled }}
# Proxies learn from the port's name or appProtocol that it speaks HTTPS. The main Service cannot say so, because some
# cloud load balancers would then probe it with requests for "/".
apiVersion: v1
kind: Service
metadata:
  {{- include "keymill.metadata" (list . "service" "http") | nindent 2 }}
  annotations: {{ toJson ($ingress.serviceAnnotations | default dict) }}
spec:
  selector:
    {{- include "keymill.selector" (list . "coordinator") | nindent 4 }}
  ports:
    - {name: https, port: {{ $port }}, targetPort: vault, appProtocol: https}
{{- end }}
{{- if $ingress.enabled }}
{{- $host := required "ingress.enabled needs ingress.host" $ingress.host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "keymill.metadata" (list . "service" "") | nindent 2 }}
  annotations: {{ toJson ($ingress.annotations | default dict) }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with $ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $service }}, port: {name: https}}
{{- end }}
{{- if $route.enabled }}
{{- if not $route.parentRefs }}
{{- fail "httpRoute.enabled needs httpRoute.parentRefs, which name an HTTPS listener of your Gateway" }}
{{- end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "keymill.metadata" (list . "service" "") | nindent 2 }}
  annotations: {{ toJson ($route.annotations | default dict) }}
spec:
  parentRefs: {{ toJson $route.parentRefs }}
  {{- with $route.hostnames }}
  hostnames: {{ toJson . }}
  {{- end }}
  rules:
    - backendRefs:
        - {name: {{ $service }}, port: {{ $port }}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata:
  {{- include "keymill.metadata" (list . "service" "") | nindent 2 }}
spec:
  targetRefs:
    - {group: "", kind: Service, name: {{ $service }}}
  validation:
    hostname: {{ include "keymill.name" . }}.{{ .Release.Namespace }}.svc
    caCertificateRefs:
      - group: ""
        kind: ConfigMap
        name: {{ required "httpRoute.enabled needs httpRoute.caConfigMap, with the coordinators' ca.crt" $route.caConfigMap | quote }}
{{- end }}
