{{- if (.Values.backup).enabled }}
{{- $backup := .Values.backup }}
{{- if or (not $backup.volume) (pick ($backup.volume | default dict) "emptyDir" "ephemeral") }}
{{- fail "backup.enabled needs a backup.volume that outlives a pod, such as {persistentVolumeClaim: {claimName: NAME}}" }}
{{- end }}
{{- $release := printf "%s.%s" .Release.Namespace .Release.Name }}
{{- $pod := dict "root" . "component" "backup" "restartPolicy" "Never"
      "command" (list "sh" "-c" (.Files.Get "files/backup.sh") "backup" "/backups" $release (toString (int (dig "keep" 30 $backup))))
      "resources" ($backup.resources | default dict)
      "volume" (merge (dict "name" "backups") $backup.volume)
      "mount" (dict "name" "backups" "mountPath" "/backups") }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "keymill.metadata" (list . "backup" "backup") | nindent 2 }}
spec:
  schedule: {{ $backup.schedule | default "0 2 * * *" | quote }}
  {{- with $backup.timeZone }}
  timeZone: {{ quote . }}
  {{- end }}
  concurrencyPolicy: Forbid
  jobTemplate:
    metadata:
      labels:
        {{- include "keymill.labels" (list . "backup") | nindent 8 }}
    spec:
      backoffLimit: 2
      # A run that hangs would hold back every later one.
      activeDeadlineSeconds: {{ int ($backup.timeoutSeconds | default 3600) }}
      template:
        {{- include "keymill.offlinePod" $pod | nindent 8 }}
{{- end }}
