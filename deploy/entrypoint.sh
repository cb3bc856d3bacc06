#!/bin/sh
# The images' `tigon` command. TIGON_X_FILE names a file that holds the secret TIGON_X.
set -eu

fail() {
    echo "error: $1" >&2
    exit 1
}

for name in TIGON_API_KEY TIGON_ADMIN_KEY TIGON_STORE; do
    file=$(printenv "${name}_FILE") || file=
    [ -n "$file" ] || continue
    [ -z "$(printenv "$name")" ] || fail "both $name and ${name}_FILE are set: unset one"
    value=$(cat "$file" 2>/dev/null) || fail "${name}_FILE: can't read $file as user $(id -u)"
    # An empty key would mean no key, and leave the service open.
    [ -n "$value" ] || fail "${name}_FILE: $file is empty"
    export "$name=$value"
done

exec "$VIRTUAL_ENV/bin/tigon" "$@"
