# The README's `cargo run`, and the examples that terminate without a signal.
tour=$(cargo run)
echo "$tour"
for line in "Thread2-. the 1 s call has ended" "Thread2-. the 3 s call has ended" "work took 3\." \
  "\`Reject\` was rejected" "cron job" "fixed-delay job" "shut down cleanly"; do
  grep -q "$line" <<<"$tour"
done

cargo build --workspace --examples --locked
for example in business_days custom_trigger request_id; do
  "${CARGO_TARGET_DIR:-target}/debug/examples/$example"
done
