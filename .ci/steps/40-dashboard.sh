# Drives the dashboard in headless Chromium, on SQLite and PostgreSQL, and checks /metrics with promtool.
tools="$PWD/target/tools"
export PATH="$PATH:$tools/usr/bin"

if ! { command -v chromium && command -v pg_virtualenv && compgen -G '/usr/lib/postgresql/*/bin/initdb'; } >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium postgresql
fi
if ! command -v promtool >/dev/null; then
  # Installing the package would start a Prometheus server, so it is only unpacked.
  apt-get update -qq
  mkdir -p "$tools"
  (cd "$tools" && apt-get download -qq prometheus && dpkg-deb --extract prometheus_*.deb . && rm prometheus_*.deb)
fi

cargo build --workspace --example browser-fixture --locked
export FIXTURE="${CARGO_TARGET_DIR:-$PWD/target}/debug/examples/browser-fixture"

cd async-admin/tests/browser
npm install --no-package-lock --no-audit --no-fund --ignore-scripts
node --test --test-reporter=spec --test-concurrency=1 ./*.test.mjs

# A temporary server. SCRAM is so slow in an unoptimised client that connections could time out.
pg_virtualenv -t -i '--auth-host=password --encoding=UTF8' sh -c '
  FIXTURE_DATABASE_URL="postgres://$PGUSER:$PGPASSWORD@127.0.0.1:$PGPORT/$PGDATABASE" \
    node --test --test-reporter=spec cluster.test.mjs'
