{{- if not (dig "enabled" true .Values.AsMap) }}
{{- fail "enabled=false works only through a parent chart, whose dependency on this one needs a condition such as keymill.enabled" }}
{{- end }}
{{- /* Names every missing value at once. */}}
{{- $missing := list }}
{{- if not .Values.evaluation }}
{{- range $section := list "rootKey" "database" "adminToken" }}
{{- if not (get $.Values $section).existingSecret }}{{ $missing = append $missing (printf "%s.existingSecret" $section) }}{{ end }}
{{- end }}
{{- range $field := list "coordinatorSecret" "workerSecret" }}
{{- if not (or (get $.Values.tls $field) $.Values.tls.certManager.enabled) }}
{{- $missing = append $missing (printf "tls.%s (or tls.certManager.enabled)" $field) }}
{{- end }}
{{- end }}
{{- end }}
{{- with $missing }}
{{- fail (printf "set these values: %s. To try Keymill out instead, use --set evaluation=true" (join ", " .)) }}
{{- end }}
{{- if and .Values.tls.workerSecret (eq .Values.tls.workerSecret .Values.tls.coordinatorSecret) }}
{{- fail "tls.workerSecret and tls.coordinatorSecret must differ, and come from different authorities" }}
{{- end }}
{{- if ne (empty .Values.kubernetesLogin.issuer) (empty .Values.kubernetesLogin.keysConfigMap) }}
{{- fail "set both kubernetesLogin.issuer and kubernetesLogin.keysConfigMap" }}
{{- end }}
{{- if and (.Values.kmip).enabled (not (include "keymill.secrets" . | fromYaml).kmipClientCa) }}
{{- fail "kmip.enabled needs kmip.clientCaSecret or tls.clientCaSecret: a KMIP client's certificate is its identity" }}
{{- end }}
{{- if not .Values.workerPools }}
{{- fail "workerPools needs at least one pool" }}
{{- end }}
{{- range $name, $pool := include "keymill.pools" . | fromJson }}
{{- if and (gt (int $pool.cpus) 1) (eq $pool.backend "software") (not $.Values.staticCpuManager) }}
{{- fail (printf "the pool %q has more than one CPU a pod, which needs staticCpuManager=true; or raise its replicas instead" $name) }}
{{- end }}
{{- if and $pool.cpuRequest $.Values.staticCpuManager }}
{{- fail (printf "the pool %q has a cpuRequest, but with staticCpuManager=true a pod must request all of its cpus" $name) }}
{{- end }}
{{- end }}
