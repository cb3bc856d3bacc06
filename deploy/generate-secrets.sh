#!/bin/sh
# Generates the compose stack's keys and passwords under the given folder, keeping those that exist.
# Each subfolder is a volume that only its own service mounts. That is what keeps a secret private:
# the files are readable by any user, since each image runs as a different one.
set -eu
umask 022
cd "$1"

# A rename, so that an interrupted start never leaves half a secret.
write() {
    printf '%s\n' "$2" > "$1.new"
    mv "$1.new" "$1"
}

for file in tigon/api-key tigon/admin-key redis/password grafana/password; do
    if [ ! -s "$file" ]; then
        secret=$(od -An -v -N24 -tx1 /dev/urandom | tr -d ' \n')
        [ ${#secret} -eq 48 ] || { echo "error: can't read /dev/urandom" >&2; exit 1; }
        write "$file" "$secret"
        echo "Generated $file."
    fi
done

password=$(cat redis/password)
write redis/password.conf "requirepass $password"
write tigon/store "redis://:$password@redis:6379/0"

echo "Tigon's admin key:  docker compose exec service cat /secrets/admin-key"
echo "Grafana's password: docker compose exec grafana cat /secrets/password"
