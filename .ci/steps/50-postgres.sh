# The cluster's tests and the `shop` example, on a temporary PostgreSQL and PgBouncer. Arguments, if any,
# select tests by name. `--bench` runs the benchmark instead, and passes the remaining arguments to it;
# `FEATURES` has its features.
find_pg_ctl() { find /usr/lib/postgresql -name pg_ctl 2>/dev/null | sort -V | tail -1 | grep .; }
find_faketime() { find /usr/lib -name libfaketimeMT.so.1 | grep -m1 .; }
find_free_port() {
  perl -MIO::Socket::INET -e 'print IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1")->sockport'
}

if ! { find_pg_ctl && find_faketime && test -x /usr/sbin/pgbouncer && command -v curl; } >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq postgresql pgbouncer libfaketime curl
fi
bin=$(dirname "$(find_pg_ctl)")

directory=$(mktemp -d)
password=$(od -An -N12 -tx1 /dev/urandom | tr -d ' \n')
port=$(find_free_port)

# Neither server runs as root.
as_owner=
if ((EUID == 0)); then
  chown postgres "$directory"
  as_owner="runuser -u postgres --"
fi

# Tests stop and start the server through this. Arguments after the action are its environment.
cat >"$directory/control" <<EOF
#!/bin/sh
action=\$1 && shift && cd "$directory" &&
  exec $as_owner env "\$@" "$bin/pg_ctl" --silent --wait --pgdata data --log log --mode immediate "\$action"
EOF
chmod +x "$directory/control"
stop_servers() {
  if [[ -f $directory/pgbouncer.pid ]]; then kill "$(cat "$directory/pgbouncer.pid")" || true; fi
  "$directory/control" stop || true
  rm -rf "$directory"
}
trap stop_servers EXIT

# Not SCRAM, which is so slow in an unoptimised client that connections time out under load.
(cd "$directory" && $as_owner "$bin/initdb" --pgdata data --username admin --encoding UTF8 --locale C \
  --auth-local trust --auth-host password --no-sync >/dev/null)
cat >>"$directory/data/postgresql.conf" <<EOF
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = '$directory'
max_connections = 400
EOF
# Recovery after that test would otherwise sync every file of every test's database.
[[ ${1-} == --bench ]] || echo "fsync = off" >>"$directory/data/postgresql.conf"
"$directory/control" start

run_sql() { "$bin/psql" --quiet --host "$directory" --port "$port" --username admin postgres --command "$1"; }
# Neither role is a superuser, as an application's would not be.
run_sql "CREATE ROLE springtide LOGIN CREATEDB PASSWORD '$password'; CREATE ROLE restricted LOGIN PASSWORD '$password'"
export CLUSTER_TEST_POSTGRES="postgres://springtide:$password@127.0.0.1:$port"

if [[ ${1-} == --bench ]]; then
  # For `CHECKPOINT` and `DROP DATABASE .. WITH (FORCE)`.
  run_sql "ALTER ROLE springtide SUPERUSER"
  cargo bench --manifest-path async-cluster/benchmark/Cargo.toml --features "${FEATURES-}" -- "${@:2}"
  exit
fi

if (($# == 0)); then
  cargo build --workspace --examples --locked
  run_sql "CREATE DATABASE shop OWNER springtide"
  DATABASE_URL=$CLUSTER_TEST_POSTGRES/shop .ci/check-shop.sh "${CARGO_TARGET_DIR:-target}/debug/examples/shop" \
    "$(find_free_port)" "$(find_free_port)" "$(find_free_port)"
fi

# Fewer server connections than the replicas have clients, so that they are shared.
pgbouncer_port=$(find_free_port)
echo "\"springtide\" \"$password\"" >"$directory/users"
cat >"$directory/pgbouncer.ini" <<EOF
[databases]
statement_mode = host=127.0.0.1 port=$port dbname=postgres pool_mode=statement
* = host=127.0.0.1 port=$port
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $pgbouncer_port
unix_socket_dir =
auth_type = plain
auth_file = $directory/users
pool_mode = transaction
default_pool_size = 4
max_client_conn = 400
logfile = $directory/pgbouncer.log
pidfile = $directory/pgbouncer.pid
EOF
$as_owner /usr/sbin/pgbouncer --daemon --quiet "$directory/pgbouncer.ini"

export CLUSTER_TEST_PGBOUNCER="postgres://springtide:$password@127.0.0.1:$pgbouncer_port"
export CLUSTER_TEST_POSTGRES_CONTROL="$directory/control"
CLUSTER_TEST_FAKETIME=$(find_faketime)
export CLUSTER_TEST_FAKETIME
cargo test --workspace --test control --test policies --test replicas --locked -- --ignored "$@"
