# Sets a new database up, or migrates its schema. It cannot make a root key: that mount is read-only.
# It is no hook: before the release, evaluation mode has no database yet, and --wait never reaches a hook after it.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "keymill.metadata" (list . "init" (printf "init-%s" (include "keymill.jobSuffix" .))) | nindent 2 }}
spec:
  backoffLimit: 10
  template:
    metadata:
      labels:
        {{- include "keymill.labels" (list . "init") | nindent 8 }}
    spec:
      {{- include "keymill.pod" (dict "root" . "pod" .Values.coordinator) | nindent 6 }}
      restartPolicy: OnFailure
      containers:
        - name: init
          {{- include "keymill.container" (dict "root" .) | nindent 10 }}
          command: [kmsctl, init]
          args:
            - --database-url-file=/etc/keymill/database/{{ .Values.database.urlKey }}
            {{- include "keymill.rootKeyArgs" . | trim | nindent 12 }}
            - --token-file=/etc/keymill/admin-token/token
          env:
            {{- include "keymill.databaseEnv" . | nindent 12 }}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 256Mi}
          volumeMounts:
            {{- include "keymill.databaseMounts" . | nindent 12 }}
            {{- include "keymill.mounts" (list "root-key" "admin-token") | trim | nindent 12 }}
      volumes:
        {{- include "keymill.databaseVolumes" . | nindent 8 }}
        {{- include "keymill.rootKeyVolume" . | nindent 8 }}
        {{- include "keymill.secretVolume" (list "admin-token" (include "keymill.secrets" . | fromYaml).adminToken) | nindent 8 }}
            optional: true  # Only the first run needs it.
