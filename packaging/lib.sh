# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What the packaging scripts share.

# shellcheck source=scripts/setup/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../scripts/setup/lib.sh"

PACKAGING=$ROOT/packaging
VERSION=$(sed -n "s/^project(.*, version: '\([^']*\)'.*/\1/p" "$ROOT/meson.build")
VM_DIR=$(realpath -m "${BUILD:-$ROOT/build}")/lib/qnpu
umask 022

# release_date FORMAT: the time of the last commit, so that builds repeat.
release_date() {
    local time=${SOURCE_DATE_EPOCH:-$(git -C "$ROOT" log -1 --format=%ct 2>/dev/null)}
    date --utc --date="@${time:-$EPOCHSECONDS}" "$1"
}

# A copy of the source that has no history is told its commit in QNPU_COMMIT.
commit() {
    echo "${QNPU_COMMIT:-$(git -C "$ROOT" describe --always --dirty --abbrev=12 2>/dev/null || echo unknown)}"
}

# fill TEMPLATE NAME=VALUE...: print packaging/TEMPLATE with each @NAME@ replaced.
fill() {
    local text setting
    text=$(<"$PACKAGING/$1")
    shift
    for setting in "VERSION=$VERSION" "$@"; do
        text=${text//"@${setting%%=*}@"/"${setting#*=}"}
    done
    echo "$text"
}

# first_match REGEX FILE
first_match() {
    grep -aoP -m1 -e "$1" "$2" | sed -n 1p || die "cannot tell the version of $2"
}

# Print NAME=VALUE for the Debian source packages of the binaries that we ship.
third_party_versions() {
    local qemu seabios linux glibc
    qemu=$(first_match '^qemu \(\K[^)]+' "$CACHE/qemu-10.0-source/debian/changelog")
    seabios=$(first_match '-debian-\K[0-9][-+.~a-z0-9]*' "$VM_DIR/qemu-10.0/bios-256k.bin")
    linux=$(first_match 'Linux version .* Debian \K6\.12\S+' "$VM_DIR/kernel-6.12/vmlinux")
    glibc=$(dpkg-query -Wf '${source:Version}' libc6-dev 2>/dev/null) ||
        glibc=$(getconf GNU_LIBC_VERSION | cut -d' ' -f2)
    printf '%s\n' "QEMU=$qemu" "SEABIOS=$seabios" "LINUX=$linux" "GLIBC=$glibc"
    # Debian 12 has this kernel beside its own, under another name.
    [[ $linux == *~deb12* ]] && echo LINUX_NAME=linux-6.12 || echo LINUX_NAME=linux
}
