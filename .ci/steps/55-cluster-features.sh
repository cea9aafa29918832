# Each database driver builds alone, and brings no part of the other.
for pair in "sqlite postgres" "postgres sqlite"; do
  read -r enabled disabled <<<"$pair"
  options=(--package springtide-cluster --locked --no-default-features --features "$enabled")
  cargo clippy "${options[@]}" -- -D warnings
  dependencies=$(cargo tree "${options[@]}" --edges normal,build --prefix none)
  if grep "^sqlx-$disabled " <<<"$dependencies"; then
    exit 1
  fi
done

# The peers belong to the benchmark, which is outside the workspace.
if grep -E '^name = "(apalis|awa|graphile)' Cargo.lock; then
  exit 1
fi
cargo fmt --check --manifest-path async-cluster/benchmark/Cargo.toml
cargo check --benches --all-features --manifest-path async-cluster/benchmark/Cargo.toml --target-dir target
