#!/usr/bin/env bash
# Run a command beside a throwaway PostgreSQL server, whose address it finds in EPRC_POSTGRES.
# The server listens only on a Unix socket in a private folder, and is removed afterwards.
#
#     tools/with_postgres.sh pytest tests/test_sql.py
set -euo pipefail

[ $# -gt 0 ] || { echo "usage: $0 COMMAND..." >&2; exit 2; }

# Debian keeps the server's programs off the PATH.
initdb=$(command -v initdb || printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)
[ -x "$initdb" ] || { echo "$0: PostgreSQL is not installed (apt-get install postgresql)" >&2; exit 2; }

folder=$(mktemp -d)
owner=()
if [ "$(id -u)" = 0 ]; then # the server refuses to run as root
    chown postgres "$folder"
    owner=(runuser -u postgres --)
fi

server() { (cd "$folder" && ${owner[@]+"${owner[@]}"} "$(dirname "$initdb")/$1" -D "$folder/data" "${@:2}" >/dev/null); }
finish() {
    [ ! -f "$folder/data/postmaster.pid" ] || server pg_ctl stop --mode immediate
    rm -rf "$folder"
}
trap finish EXIT

server initdb --username eprc --auth trust --encoding UTF8 --no-locale --no-sync
server pg_ctl start --wait --log "$folder/log" --options "-F -h '' -p 5432 -k '$folder'" ||
    { cat "$folder/log" >&2; exit 1; }

EPRC_POSTGRES="host='$folder' port=5432 user=eprc dbname=postgres" "$@"
