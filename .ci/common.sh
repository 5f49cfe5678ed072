# shellcheck shell=bash
# What the scripts here share. Each runs from the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The crates outside the library share its build.
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
# Both only slow a cold build down.
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false
export TOOLS="${XDG_CACHE_HOME:-$HOME/.cache}/membroker-ci"

step() {
    echo "+ $*"
    "$@"
}

# Runs the named scripts in turn, and says how long each took.
run_jobs() {
    local job start
    for job in "$@"; do
        start=$SECONDS
        bash ".ci/$job"
        echo "== $job passed in $((SECONDS - start)) s"
    done
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_packages() {
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

install_rabbitmq() {
    if ! [ -x "${RABBITMQ_BIN:-/usr/lib/rabbitmq/bin}/rabbitmq-server" ] || ! command -v openssl >/dev/null; then
        install_packages rabbitmq-server openssl
    fi
}

# with_postgres COMMAND...: `DATABASE_URL` is that of a new server, which demands a password. It is on a free
# port, and is removed however the command ends.
with_postgres() {
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || install_packages postgresql
    # shellcheck disable=SC2016
    pg_virtualenv -t -o fsync=off bash -c '
        export DATABASE_URL="postgres://$PGUSER:$PGPASSWORD@127.0.0.1:$PGPORT/postgres"
        unset PGUSER PGPASSWORD PGPORT PGHOST PGDATABASE
        "$@"' - "$@"
}

# use_rust VERSION [TARGET...]: the rest of the script uses that toolchain, and a build of its own. It
# comes from conda-forge if micromamba is installed, and otherwise from rustup.
use_rust() {
    local version=$1 targets=("${@:2}") prefix="$TOOLS/rust-$1" libraries
    if command -v micromamba >/dev/null; then
        if [ ! -e "$prefix/installed" ]; then
            rm -rf "$prefix"
            libraries=("${targets[@]/#/rust-std-}")
            micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge \
                "rust=$version" "${libraries[@]/%/=$version}"
            touch "$prefix/installed"
        fi
        export PATH="$prefix/bin:$PATH"
    else
        rustup toolchain install "$version" --profile minimal --no-self-update "${targets[@]/#/--target=}"
        export RUSTUP_TOOLCHAIN=$version
    fi
    rustc --version | grep -F "rustc $version."
    export CARGO_TARGET_DIR="$CARGO_TARGET_DIR/rust-$version"
}
