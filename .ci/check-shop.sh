#!/usr/bin/env bash
# Runs three replicas of the `shop` example on the empty database in $DATABASE_URL, as its
# documentation does, and checks that each effect happens once among them.
# Arguments: the executable, and three free ports.
set -euo pipefail
shop=$1 && shift
logs=$(mktemp -d)
pids=()
trap 'status=$?; kill "${pids[@]}" 2>/dev/null || true; ((status == 0)) || tail -n 40 "$logs"/*; rm -rf "$logs"' EXIT

export SPRING_PROFILES_ACTIVE=prod SHOP_ADMIN_TOKEN=0123456789abcdef0123456789abcdef NO_COLOR=1
export SHOP_CONFIG=examples/examples/shop/application.yml
for port in "$@"; do
  SHOP_PORT=$port "$shop" >"$logs/$port" 2>&1 &
  pids+=($!)
done
first=127.0.0.1:$1 second=127.0.0.1:$2 third=127.0.0.1:$3

request() { curl --silent --show-error --fail-with-body --noproxy '*' --max-time 60 "$@"; }
count_lines() { cat "$logs"/* | grep --count -- "$1" || true; }
has_lines() { (($(count_lines "$2") >= $1)); }
has_response() { [[ $(request "$2") == "$1" ]]; }
wait_until() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < deadline)) || { echo "timed out: $*" && return 1; }
    sleep 0.1
  done
}

wait_until has_lines 3 "listening on"
for tenant in 7 8; do
  for replica in "$first" "$second" "$third"; do
    request "$replica/tenants/$tenant/orders" --header "x-request-id: order-$tenant" \
      --json '{"email": "Buyer@example.com", "cents": 1250}' >/dev/null
  done
  request -X POST "$second/tenants/$tenant/orders/1/ship"
done
has_response 3750 "$third/tenants/7/sales"
wait_until has_response '["buyer@example.com"]' "$first/tenants/8/search?email=buy"

id=$(request -X POST "$first/tenants/7/exports")
[[ $(request "$second/tenants/7/exports/$id/progress") == *'"completed":3'* ]]
has_response $'id,cents,status\n1,1250,shipped\n2,1250,placed\n3,1250,placed' "$third/tenants/7/exports/$id"

request -X PUT "$first/tenants/7/report" --json '{"to": "owner@example.com", "cron": "* * * * * *", "zone": "UTC"}'
wait_until has_lines 2 "Sales at"
request -X DELETE "$second/tenants/7/report"

request -X POST --header "Authorization: Bearer $SHOP_ADMIN_TOKEN" "$third/admin/api/job/run?name=billing" >/dev/null
expected=("6 Thank you for order" "8 posted webhook" "2 Invoice for order 1" "1 Billed 2 of 2 tenants" "3 order-7.*sent mail")
for pair in "${expected[@]}"; do
  wait_until has_lines "${pair%% *}" "${pair#* }"
done

kill -TERM "${pids[@]}"
for pid in "${pids[@]}"; do wait "$pid"; done
for pair in "${expected[@]}" "0 ERROR"; do
  [[ "$(count_lines "${pair#* }") ${pair#* }" == "$pair" ]] || { echo "expected $pair" && exit 1; }
done
test -z "$(grep --no-filename --only-matching 'Sales at [^ ]*' "$logs"/* | sort | uniq --repeated)"
