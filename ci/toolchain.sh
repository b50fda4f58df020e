# shellcheck shell=bash
# The set-up that the commands in ci/ share. Whatever it fetches or creates goes into .toolchain/,
# so deleting that folder starts afresh.

set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLCHAIN=$ROOT/.toolchain
VERSIONS=(3.14 3.13) # in order of preference
export PIP_DISABLE_PIP_VERSION_CHECK=1

say() { printf '\n== %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }

require_c_compiler() {
    "${CC:-cc}" -x c -fsyntax-only - <<<'#include <stdlib.h>' 2>/dev/null && return
    die "ftgo's core is compiled, and there is no working C compiler (tried '${CC:-cc}'). Install one, or set CC:
  Debian, Ubuntu   sudo apt-get install build-essential
  Fedora           sudo dnf install gcc
  macOS            xcode-select --install"
}

# conda_create FOLDER SPEC...
conda_create() {
    rm -rf "$1"
    micromamba create --yes --quiet --root-prefix "$TOOLCHAIN/micromamba" \
        --override-channels --channel conda-forge --prefix "$@" >&2
}

# From here to make_venv, a VERSION such as 3.14 is the free-threaded build, and 3.14-gil the standard one.
python_name() { if [[ $1 == *-gil ]]; then echo "${1%-gil}"; else echo "$1t"; fi; }

# is_usable_python PROGRAM VERSION: is it that version and build, and able to build extensions in a venv?
is_usable_python() {
    "$1" - "$(python_name "$2")" >/dev/null 2>&1 <<'PYTHON'
import ensurepip, os, sys, sysconfig
sys.exit(not (
    sysconfig.get_python_version() + sys.abiflags.replace("d", "") == sys.argv[1]
    and os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h"))
))
PYTHON
}

# find_python VERSION: prints an interpreter from PATH, or one that was fetched earlier.
find_python() {
    local candidate
    for candidate in "python$(python_name "$1")" "python${1%-gil}" python3 python \
        "$TOOLCHAIN/python-$1/bin/python" "$TOOLCHAIN"/python-"$1"/*/bin/python3; do
        if is_usable_python "$candidate" "$1"; then
            command -v "$candidate"
            return
        fi
    done
    return 1
}

fetch_python() {
    local folder=$TOOLCHAIN/python-$1 name
    name=$(python_name "$1")
    say "Fetching Python $name"
    if have micromamba; then
        conda_create "$folder" "python=${1%-gil}.*=*cp${name/./}"
    elif have uv; then
        UV_PYTHON_INSTALL_DIR=$folder UV_PYTHON_BIN_DIR=$folder/links uv python install "$name" >&2
    else
        die "no Python $name with headers and venv is on PATH. Put python$name there, or install
micromamba or uv (pip install uv), and this script will fetch one."
    fi
}

# Prints the version to use when any will do: one that needs no download, if there is one.
default_version() {
    local version
    for version in "${VERSIONS[@]}"; do
        if find_python "$version" >/dev/null; then
            echo "$version"
            return
        fi
    done
    echo "${VERSIONS[0]}"
}

check_version() { [[ " ${VERSIONS[*]} " == *" $1 "* ]] || die "Python '$1' is not one of: ${VERSIONS[*]}"; }

# need_python VERSION: fetches that interpreter, unless there is one.
need_python() {
    local version=${1%t}
    check_version "${version%-gil}"
    find_python "$version" >/dev/null && return
    fetch_python "$version"
    find_python "$version" >/dev/null ||
        die "the Python $version in $TOOLCHAIN does not work; delete that folder and try again"
}

# make_venv VERSION FOLDER
make_venv() {
    need_python "$1"
    "$(find_python "$1")" -m venv --clear "$2"
}

# copy_source FOLDER: the tree without its build products, so that nothing left over can stand in for a file
# that the package forgets to ship.
copy_source() {
    mkdir -p "$1"
    tar -c -C "$ROOT" --exclude=.git --exclude=.toolchain --exclude='.*_cache' --exclude=./build --exclude=./dist \
        --exclude='*.egg-info' --exclude='*.so' --exclude=__pycache__ -f - . | tar -x -C "$1" -f -
}

# Prints the README's first Python block.
readme_example() {
    awk '/^```python/ { inside = 1; next } inside && /^```/ { exit } inside' "$ROOT/README.md" | grep '' ||
        die "README.md has no python block"
}

# Checksums of all that the extensions are built from.
source_checksums() (
    cd "$ROOT"
    find pyproject.toml setup.py build_core.py ftgo/_core -type f ! -name '*.so' ! -name '*.pyc' \
        -exec cksum {} + | sort
)

built_extensions() { find "$ROOT/ftgo" -name "*.cpython-${1/./}t-*.so" | sort; }

# build VERSION: compiles the extensions in place, unless their sources are unchanged and all are still there.
build() {
    local stamp=$VENV/ftgo-build.stamp sources
    sources=$(source_checksums)
    if [[ -f $stamp && $(<"$stamp") == "$sources$(built_extensions "$1")" ]]; then
        return
    fi
    say "Building ftgo for Python $1t"
    require_c_compiler
    rm -f "$stamp"
    "$VENV/bin/python" -m pip install --quiet --editable "$ROOT" >&2
    [[ -n $(built_extensions "$1") ]] || die "the build left no extension for Python $1t under ftgo/"
    echo "$sources$(built_extensions "$1")" >"$stamp"
}

# Installs into VENV what the named extras require. Asking pip for '.[extra]' instead would compile the core again.
install_extras() {
    "$VENV/bin/python" - "$ROOT/pyproject.toml" "$@" >"$VENV/extras.txt" <<'PYTHON'
import sys, tomllib
with open(sys.argv[1], "rb") as file:
    extras = tomllib.load(file)["project"]["optional-dependencies"]
for name in sys.argv[2:]:
    print(*extras[name], sep="\n")
PYTHON
    # The newest hypothesis has no wheel for 3.13t, and its source does not build there.
    "$VENV/bin/python" -m pip install --quiet --only-binary hypothesis --requirement "$VENV/extras.txt" >&2
}

# use_python VERSION [EXTRA...]: sets VENV to an environment with ftgo and those extras installed.
use_python() {
    local version=${1%t}
    shift
    check_version "$version"
    VENV=$TOOLCHAIN/venv-$version
    if ! is_usable_python "$VENV/bin/python" "$version" || [[ ! -x $VENV/bin/pip ]]; then
        require_c_compiler # before a download that would be of no use without one
        make_venv "$version" "$VENV"
    fi
    build "$version"
    if (($#)); then
        install_extras "$@"
    fi
}

# use_tools EXTRA: sets VENV to an environment with that extra's tools but not ftgo, which saves a compile.
use_tools() {
    VENV=$TOOLCHAIN/venv-$1
    is_usable_python "$VENV/bin/python" 3.14 || make_venv 3.14 "$VENV"
    install_extras "$1"
}

# Puts Go on PATH where that can be done. The benchmarks say so if it is missing.
use_go() {
    PATH=$PATH:$TOOLCHAIN/go/bin
    if ! have go && have micromamba; then
        say "Fetching Go"
        conda_create "$TOOLCHAIN/go" go-nocgo
    fi
}
