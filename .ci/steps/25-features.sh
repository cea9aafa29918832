# Every feature builds alone, and the default features depend on no web framework and no database.
for feature in "" actix-web axum metrics opentelemetry test-util; do
  cargo clippy --package springtide --locked --features "$feature" -- -D warnings
done

dependencies=$(cargo tree --package springtide --edges normal,build --prefix none)
if grep -E '^(axum|actix-web|hyper|sqlx) ' <<<"$dependencies"; then
  exit 1
fi
