# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What the exports share. Each starts a repository with the few files that it
# edits in the other project's tree, adds ours, and formats the commit.

# shellcheck source=scripts/setup/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../scripts/setup/lib.sh"

(($# == 1 || $# == 2)) || usage "DIR [TREE]"
UPSTREAM=$ROOT/packaging/upstream
OUT=$(realpath -m "$1")
TREE=${2:+$(realpath -m "$2")}
AUTHOR=$(git_identity)

# excerpt NAME FUNCTION FILE...: unless a tree was given, make TREE a folder in
# the cache with these files of the archive whose path FUNCTION prints.
excerpt() {
    [[ $TREE ]] && return
    TREE=$CACHE/$1-excerpt-$(cksum <<<"$*" | cut -d' ' -f1)
    once "$TREE" extract "${@:2}"
}

extract() {
    local archive
    archive=$("$1")
    shift
    note "Unpacking a few files of ${archive##*/}"
    tar -xf "$archive" --no-same-owner --strip-components=1 --wildcards \
        --no-wildcards-match-slash "${@/#/*/}"
}

# Ignore the user's git hooks and diff settings.
plain_git() {
    local address=${AUTHOR##*<}
    env -u GIT_DIR -u GIT_WORK_TREE -u GIT_INDEX_FILE GIT_CONFIG_GLOBAL=/dev/null \
        GIT_CONFIG_NOSYSTEM=1 git -c "user.name=${AUTHOR% <*}" -c "user.email=${address%>}" "$@"
}

# begin FILE...: enter a repository that has these files of TREE.
begin() {
    local file
    WORK=$(mktemp -d)
    trap 'rm -rf "$WORK"' EXIT
    cd "$WORK"
    for file; do
        [[ -f $TREE/$file ]] || die "$TREE has no $file; is it the top of the right tree?"
        ! grep -qi qnpu "$TREE/$file" || die "$TREE/$file speaks of qnpu already"
        install -D -m 644 "$TREE/$file" "$file"
    done
    plain_git init --quiet --initial-branch=main
    plain_git add --force .
    plain_git commit --quiet --message=Base
}

# insert FILE REGEX LINE...: put the lines before the first line that matches.
insert() {
    local file=$1 regex=$2 number
    shift 2
    number=$(grep -nE -m1 -e "$regex" "$file") || die "$TREE/$file has no line like $regex"
    printf '%s\n' "$@" | sed -i "$((${number%%:*} - 1))r /dev/stdin" "$file"
}

# finish NAME CHECKPATCH-ARG...: write OUT/NAME.patch, and have TREE's checkpatch check it.
finish() {
    local patch=$OUT/$1.patch report=$OUT/$1.checkpatch
    mkdir -p "$OUT"
    plain_git add --force .
    plain_git commit --quiet --signoff --file="$UPSTREAM/$1.message"
    plain_git format-patch -1 --stdout --no-signature >"$patch"
    if ! perl "$TREE/scripts/checkpatch.pl" "${@:2}" "$patch" >"$report"; then
        grep -A3 -m20 '^ERROR' "$report" >&2 || tail -n 60 "$report" >&2
        die "checkpatch refuses $patch; its whole report is $report"
    fi
    echo "$patch: $(grep '^total:' "$report")"
}
