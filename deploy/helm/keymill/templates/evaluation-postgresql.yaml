{{- if and .Values.evaluation (not .Values.database.existingSecret) }}
{{- $secrets := include "keymill.secrets" . | fromYaml }}
{{- $metadata := include "keymill.metadata" (list . "postgresql" "postgresql") }}
{{- $uid := .Values.postgresql.uid }}
{{- $selector := include "keymill.selector" (list . "postgresql") }}
apiVersion: v1
kind: Service
metadata:
  {{- $metadata | nindent 2 }}
spec:
  selector:
    {{- $selector | nindent 4 }}
  ports:
    - {name: postgresql, port: 5432}
---
# Kubernetes keeps its volume when the release is uninstalled.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- $metadata | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ ($metadata | fromYaml).name }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $selector | nindent 8 }}
    spec:
      {{- include "keymill.pod" (dict "root" . "ids" (dict "runAsUser" $uid "runAsGroup" $uid "fsGroup" $uid)) | nindent 6 }}
      containers:
        - name: postgresql
          {{- include "keymill.container" (dict "root" . "image" .Values.postgresql.image) | nindent 10 }}
          command:
            - sh
            - -ec
            - |
              if [ ! -d "$PGDATA" ]; then
                rm -rf "$PGDATA.new"
                initdb --pgdata="$PGDATA.new" --username=keymill --pwfile=/etc/keymill/database/password \
                  --auth=scram-sha-256 --encoding=UTF8 --no-locale
                echo 'hostssl all all all scram-sha-256' >"$PGDATA.new/pg_hba.conf"
                mv "$PGDATA.new" "$PGDATA"
              fi
              chmod 0700 "$PGDATA"
              exec postgres -c listen_addresses='*' -c unix_socket_directories= -c ssl=on \
                -c ssl_cert_file=/etc/keymill/tls/tls.crt -c ssl_key_file=/etc/keymill/tls/tls.key
          env:
            - {name: PGDATA, value: /data/postgresql}
          ports:
            - {name: postgresql, containerPort: 5432}
          readinessProbe:
            tcpSocket: {port: postgresql}
            periodSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- include "keymill.mounts" (list "database" "tls") | trim | nindent 12 }}
      volumes:
        {{- include "keymill.secretVolume" (list "database" $secrets.database "password") | nindent 8 }}
        {{- include "keymill.secretVolume" (list "tls" $secrets.databaseCa "tls.crt" "tls.key") | nindent 8 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.postgresql.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.postgresql.storage }}}
{{- end }}
