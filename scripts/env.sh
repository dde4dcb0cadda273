# shellcheck shell=bash
# Sourced by the other scripts: moves to the repository's root and defines `cache` and two functions.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
cache=${TENON_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tenon}

# use_venv [MORE_REQUIREMENTS...] puts a virtual environment with the pinned packages first on
# PATH, and makes `testbed` importable. Each set of pins has its own, so checkouts can share a cache.
use_venv() {
    local files=(scripts/requirements.txt "$@") venv
    if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "error: python3 must be Python 3.11 or later" >&2
        exit 1
    fi
    venv=$cache/venv-$({ python3 --version && cat "${files[@]}"; } | cksum | cut -d ' ' -f 1)
    if [[ ! -e $venv/.complete ]]; then
        echo "installing Python packages into $venv" >&2
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check "${files[@]/#/--requirement=}"
        touch "$venv/.complete"
    fi
    export PATH=$venv/bin:$PATH
    export PYTHONPATH=$PWD/scripts
    export PYTHONPYCACHEPREFIX=$cache/pycache
}

# test_rust builds the binary and runs the Rust tests.
test_rust() {
    # All targets at once, so that dependencies are compiled with one set of features.
    cargo build --workspace --all-targets --locked
    cargo test --workspace --locked
}
