#!/bin/sh
# backup.sh FOLDER RELEASE KEEP --database-url-file=FILE --root-key=FILE...
# Writes a backup, verifies it, and deletes all but the newest KEEP of this release and cluster. KEEP 0 deletes none.
set -eu
cd "$1"
release=$2 keep=$3 database=$4
shift 4

# A file that fails verification keeps this name, so that it is neither counted nor deleted. The random part is for
# releases that share a volume and a schedule.
time=$(date -u +%Y%m%dT%H%M%SZ)
draft=$(mktemp -u "unverified-$time-XXXXXX.zst")
kmsctl backup --out "$draft" "$database" "$@"
summary=$(kmsctl backup verify --json --in "$draft" "$@")

# Backups that lack the keys must not push out those that hold them. A database that was lost and set up anew is another
# cluster. A copy that was restored elsewhere, as in a drill, is the same cluster in another release.
cluster=$(echo "$summary" | sed -nE 's/.*"cluster_id":"([0-9a-f]{16}).*/\1/p')
prefix=keymill-$release-${cluster:?}
backup=$prefix-$time.zst
mv "$draft" "$backup"
sync .
echo "Wrote and verified $backup"

# The new file stays even if it does not sort last, as after a clock that ran ahead.
[ "$keep" -eq 0 ] ||
  printf '%s\n' "$prefix"-????????T??????Z.zst | grep -vxF "$backup" | head -n "-$((keep - 1))" | xargs -r -d '\n' rm -v
