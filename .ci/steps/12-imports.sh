# Each module of a crate imports only modules that come before it in its list below.
status=0

check_imports() {
  local directory=$1 list=" ${*:2} " path module later
  for path in "$directory"/*; do
    module=$(basename "$path" .rs)
    [[ $module == lib ]] && continue
    [[ $list == *" $module "* ]] || { echo "add \`$module\` to $0"; exit 1; }
    for later in ${list#* "$module" }; do
      # Documentation may link to any module.
      if grep -rnE "^[^/]*crate::$later\b" "$path"; then
        echo "\`$module\` imports \`$later\`, which comes after it"
        status=1
      fi
    done
    # A name from the crate's root would hide its module from this check.
    if grep -rnE '^\s*use crate::([{A-Z])' "$path"; then
      echo "\`$module\` imports from the crate's root; import from the defining module"
      status=1
    fi
  done
}

check_imports async-runtime/src \
  names panic sync time report task executor scheduler context web cluster metrics config runtime testing expansion
check_imports async-admin/src \
  error extract access assets history cluster_cache problems job_index context health prometheus scheduled_tasks api routes admin
exit $status
