# A program outside the checkout runs from a git URL, and from the packaged crates.
root=$PWD
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT

# The last program builds these archives, which verifies them.
cargo package --locked --allow-dirty --no-verify --workspace \
  --exclude springtide-benches --exclude springtide-examples --exclude springtide-tests
packages=${CARGO_TARGET_DIR:-$root/target}/package
export CARGO_TARGET_DIR=$temp_directory/target

copy_program() {
  cp -r "$root/tests/outside" "$temp_directory/$1"
  cp "$root/Cargo.lock" "$temp_directory/$1"
  cd "$temp_directory/$1"
}

copy_program from-git
sed -i "s|version = \"0.1\"|git = \"file://$root\", rev = \"$(git -C "$root" rev-parse HEAD)\"|" Cargo.toml
cargo clippy --package outside --package jobs -- -D warnings
test "$(cargo run)" = "from the library, on mail-1"
test "$(cargo run --package service)" = "42, 200 OK"

copy_program from-packages
echo "[patch.crates-io]" >>Cargo.toml
for name in springtide springtide-admin springtide-cluster springtide-macros springtide-schedule; do
  mkdir "$temp_directory/$name"
  tar -xzf "$packages/$name"-[0-9]*.crate -C "$temp_directory/$name" --strip-components 1
  echo "$name = { path = \"$temp_directory/$name\" }" >>Cargo.toml
done
test "$(cargo run --release)" = "from the library, on mail-1"
test "$(cargo run --package service)" = "42, 200 OK"
