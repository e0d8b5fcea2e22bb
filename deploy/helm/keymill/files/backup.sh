#!/bin/sh
# backup.sh FOLDER KEEP --database-url-file=FILE --root-key=FILE...
# Writes a backup, verifies it, and deletes all but this cluster's newest KEEP backups. KEEP 0 deletes none.
set -eu
cd "$1"
keep=$2 database=$3
shift 3

# A file that fails verification keeps this name, so that it is neither counted nor deleted.
time=$(date -u +%Y%m%dT%H%M%SZ)
kmsctl backup --out "unverified-$time.zst" "$database" "$@"
summary=$(kmsctl backup verify --json --in "unverified-$time.zst" "$@")

# After a database is lost and set up anew, the empty cluster's backups must not push out those that hold the keys.
cluster=$(echo "$summary" | sed -nE 's/.*"cluster_id":"([0-9a-f]{16}).*/\1/p')
mv "unverified-$time.zst" "keymill-${cluster:?}-$time.zst"
sync .
echo "Wrote and verified keymill-$cluster-$time.zst"

[ "$keep" -eq 0 ] || printf '%s\n' keymill-"$cluster"-*Z.zst | head -n "-$keep" | xargs -r -d '\n' rm -v
