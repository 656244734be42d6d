# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What the set-up scripts share: the cache, its locks, and downloads from
# Debian suites that the system itself does not use.

set -euo pipefail
shopt -s inherit_errexit

SETUP=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck disable=SC2034
ROOT=${SETUP%/scripts/setup}
CACHE=$(realpath -m "${QNPU_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/qnpu}")
KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

# Third-party builds get neither our make's variables nor the user's Python.
unset MAKEFLAGS MAKELEVEL MFLAGS MAKEOVERRIDES CFLAGS CPPFLAGS LDFLAGS
unset PYTHONPATH PYTHONHOME
PATH=$PATH:/usr/sbin:/sbin

note() {
    echo "$*" >&2
}

die() {
    note "${0##*/}: $*"
    exit 1
}

usage() {
    note "usage: ${0##*/} $*"
    exit 2
}

# lock NAME: hold the lock until this shell or subshell, and its children, end.
lock() {
    local fd
    mkdir -p "$CACHE/locks"
    exec {fd}>"$CACHE/locks/$1"
    flock -n "$fd" && return
    note "Waiting for another process that is working on $1"
    flock "$fd"
}

# once DIR FUNCTION ARG...: unless DIR exists, have FUNCTION fill an empty
# working directory, which becomes DIR only when it is complete.
once() {
    local dir=$1
    shift
    [[ -d $dir ]] && return
    (
        lock "${dir##*/}"
        [[ -d $dir ]] && exit
        rm -rf "$dir.partial"
        mkdir -p "$dir.partial"
        cd "$dir.partial"
        "$@" >&2
        mv "$dir.partial" "$dir"
    )
}

# logged LOG COMMAND...: run a long command with its output in LOG. Show that
# it is alive, and show the end of the log if it fails.
logged() {
    local log=$1 line shown=$SECONDS
    shift
    "$@" 2>&1 | tee "$log" | while IFS= read -r line; do
        if ((SECONDS - shown >= 15)); then
            note "  ... ${line:0:72}"
            shown=$SECONDS
        fi
    done && return
    tail -n 60 "$log" >&2
    die "$1 failed; the whole log is $log"
}

# update FROM TO: copy a file unless TO has the same content. A program that is
# running from TO keeps its old copy.
update() {
    cmp -s "$1" "$2" && return
    mkdir -p "$(dirname "$2")"
    cp "$1" "$2.$$"
    mv "$2.$$" "$2"
}

host_suite() {
    sed -n 's/^VERSION_CODENAME=//p' /etc/os-release
}

configured_mirror() {
    # shellcheck disable=SC2016
    apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
        awk -v suites="^($1)\$" '$1 ~ suites && !n++ { print $2 }'
}

# mirror SUITE: where this machine gets Debian from.
mirror() {
    local main=${QNPU_DEBIAN_MIRROR:-} security=${QNPU_DEBIAN_SECURITY_MIRROR:-}
    if [[ -z $main ]] && grep -qx 'ID=debian' /etc/os-release; then
        main=$(configured_mirror "$(host_suite)|(old)*stable|testing|unstable|sid")
    fi
    [[ $main ]] ||
        die "apt knows no Debian mirror here; set QNPU_DEBIAN_MIRROR to the URL of one"
    if [[ $1 != *-security ]]; then
        echo "$main"
        return
    fi
    [[ $security ]] || security=$(configured_mirror "$(host_suite)-security")
    echo "${security:-${main%/}-security}"
}

# suite_apt SUITE PROGRAM ARG...: run apt-get or apt-cache on a private state.
suite_apt() {
    local state=$CACHE/apt/$1 program=$2
    shift 2
    "$program" -o "Dir::Etc::SourceList=$state/sources.list" \
        -o "Dir::Etc::SourceParts=$state/empty" \
        -o "Dir::Etc::PreferencesParts=$state/empty" \
        -o "Dir::Etc::Preferences=$state/empty/preferences" \
        -o "Dir::State::Lists=$state/lists" -o Dir::State::status=/dev/null \
        -o "Dir::Cache=$state/cache" -o "APT::Sandbox::User=$(id -un)" \
        -o APT::Architecture=amd64 -o APT::Architectures=amd64 \
        -o APT::Default-Release= -o Acquire::Languages=none \
        -o Acquire::Retries=3 "$@"
}

# suite_index SUITE: fetch the signed index, unless it is fresh. Files leave the
# mirror with each point release, so an old index is of no use.
suite_index() (
    local suite=$1 state=$CACHE/apt/$1 url
    if ! command -v apt-get >/dev/null || [[ ! -r $KEYRING ]]; then
        die "downloads need apt-get and Debian's keyring; see 'make doctor'"
    fi
    lock "apt-$suite"
    [[ $(find "$state/updated" -mmin -360 2>/dev/null) ]] && exit
    url=$(mirror "$suite")
    mkdir -p "$state"/{empty,lists/partial,cache/archives/partial}
    printf '%s [signed-by=%s] %s %s main\n' \
        deb "$KEYRING" "$url" "$suite" deb-src "$KEYRING" "$url" "$suite" \
        >"$state/sources.list"
    note "Fetching the package index of Debian $suite"
    suite_apt "$suite" apt-get -qq --error-on=any update >&2 ||
        die "cannot fetch the index of $suite from $url; check the network and the mirror"
    touch "$state/updated"
)

# dependency SUITE PACKAGE REGEX: the first dependency of PACKAGE that matches.
dependency() {
    suite_index "$1"
    suite_apt "$1" apt-cache depends "$2" |
        awk -v want="$3" '/Depends:/ && $2 ~ want && !n++ { print $2 }
            END { exit !n }' ||
        die "$2 in Debian $1 depends on nothing like $3"
}

# download SUITE APT-GET-ARG...: print the paths of the files that an apt-get
# download or source command names, fetching those that the cache lacks. Each is
# checked against the hash in the signed index, and a partial one is resumed.
download() (
    local suite=$1 uris url name size hash
    shift
    suite_index "$suite"
    # apt leaves out the files that it finds in the working directory.
    cd "$CACHE/apt/$suite/empty"
    uris=$(suite_apt "$suite" apt-get -qq --print-uris -o Acquire::ForceHash=SHA256 "$@") ||
        die "Debian $suite does not have ${*: -1}"
    mkdir -p "$CACHE/downloads"
    while read -r url name size hash; do
        [[ $hash == SHA*:* && $name != *.@(dsc|asc) ]] || continue
        download_file "${url//\'/}" "$CACHE/downloads/$name" "$size" "$hash"
        echo "$CACHE/downloads/$name"
    done <<<"$uris"
)

download_file() (
    local url=$1 file=$2 size=$3 hash=$4 quiet=-qq
    lock "${file##*/}"
    [[ -f $file ]] && exit
    note "Downloading ${file##*/} ($(numfmt --to=si "$size")B)"
    [[ -t 2 ]] && ((size > 10000000)) && quiet=-q=0
    /usr/lib/apt/apt-helper "$quiet" -o "APT::Sandbox::User=$(id -un)" \
        -o Acquire::Retries=3 download-file "$url" "$file.partial" "$hash" \
        >&2 </dev/null || die "cannot download $url; run the command again to resume"
    mv "$file.partial" "$file"
)

# unpack SUITE PACKAGE...: unpack binary packages in the working directory.
unpack() {
    local suite=$1 files file
    shift
    files=$(download "$suite" download "$@")
    while read -r file; do
        dpkg-deb -x "$file" .
    done <<<"$files"
}

# group_packages GROUP...: the packages that the groups list, one a line.
group_packages() {
    local group
    for group; do
        [[ -f $SETUP/packages/$group.txt ]] || die "no package group '$group'"
        sed -E 's/#.*//; s/\s+//g; /^$/d' "$SETUP/packages/$group.txt"
    done | sort -u
}

# missing_packages GROUP...: those of them that nothing installed provides.
missing_packages() {
    local wanted
    wanted=$(group_packages "$@")
    comm -23 <(echo "$wanted") <(
        dpkg-query -Wf '${db:Status-Status} ${Package}, ${Provides}\n' |
            sed -n 's/^installed //p' | sed 's/([^)]*)//g' | tr -s ', ' '\n' | sort -u
    )
}

# linux_suite: the suite that has Linux 6.12 built by this system's compiler.
linux_suite() {
    case $(host_suite) in
    bookworm) echo bookworm-security ;;
    *) echo trixie ;;
    esac
}

# linux_tarball: print the path of the archive of Linux 6.12's source.
linux_tarball() {
    once "$CACHE/linux-tarball" unpack "$(linux_suite)" linux-source-6.12
    echo "$CACHE/linux-tarball/usr/src/linux-source-6.12.tar.xz"
}

# qemu_tarball: print the path of the archive of QEMU 10.0's source.
qemu_tarball() {
    download trixie source qemu | grep '\.orig\.tar\.'
}

# qemu_patches TREE: print the paths of our fixes that this QEMU source needs.
qemu_patches() {
    echo "$SETUP/qemu-patches/aer-migration.patch"
    # QEMU 11 no longer has the function that is at fault.
    if grep -q iotlb_to_section "$1/system/physmem.c"; then
        echo "$SETUP/qemu-patches/tcg-io-lookup.patch"
    fi
}

# git_identity: print "NAME <ADDRESS>" of whoever commits here, never a guess.
git_identity() {
    git -C "$ROOT" -c user.useConfigOnly=true var GIT_AUTHOR_IDENT 2>/dev/null |
        sed 's/>.*/>/' || die "git does not know who you are; set its user.name and user.email"
}
