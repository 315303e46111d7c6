"""What git runs inside as it reads its index, so that what `git: write` has it pass over costs no file.

In a sparse checkout git overwrites an untracked file that is in its way. But it is one only while it has
patterns, so the hook grants them only if nothing that git could check out meets such a file.
It overwrites an ignored file too, so a nested repository is ignored by `git add` alone.
"""

import shlex

UNWRITABLE = "info/unwritable"  # the patterns
NESTED = "info/nested"  # those for the nested repositories

# The first word that is no option names git's command.
_IGNORE = r"""ignore() {
  case $(tr '\0' '\n' < /proc/$PPID/cmdline | sed -nE '1d; /^-[cC]$/{N;d;}; /^-/d; p; q') in
    add|stage) cp "$1" "$1.ignored";;
    *) : > "$1.ignored";;
  esac
}; ignore """

# It always fails, which tells git that there is no monitor of files.
_HOOK = """spare() {
  read -r words < /proc/$PPID/cmdline
  case $words in gitstatus*|gitdiff*|gitadd*|gitcommit*|gitls-files*|gitlog*|gitshow*) exit 1;; esac
  export git="git -c core.fsmonitor=false -c core.quotepath=false --literal-pathspecs" caller=$PPID
  export info="$($git rev-parse --git-path info)"
  rm -f "$info/sparse-checkout"
  case $words in *stashpop*|*stashapply*) sh -ef "$info/stash.sh" >&3 && kill -PIPE $PPID;; esac
  timeout 3 sh -e "$info/clear.sh" > /dev/null && cp "$info/unwritable" "$info/sparse-checkout"
  exit 1
}; spare 3>&2 2>/dev/null"""

# Succeeds if the way is clear. No pipe has on its left a command whose failure would pass for that.
_CLEAR = r"""
none() { grep -q "$@" || [ $? != 1 ] || return 0; exit 1; }
$git ls-files --others --exclude-standard --directory --no-empty-directory > "$info/listed"
[ -s "$info/listed" ] || exit 0
sed 's,/$,,' "$info/listed" > "$info/untracked"
# A name that git has quoted, or one such as it gives a file in conflict with a directory.
none -E '^"|~[^/]+$' "$info/untracked"

# The words of this git, and of those that started it.
while [ "${caller:-0}" -gt 1 ] && [ -r /proc/$caller/status ]; do
  case $(cat /proc/$caller/comm) in git*) tr '\0' '\n' < /proc/$caller/cmdline;; esac
  caller=$(sed -n 's/^PPid:.//p' /proc/$caller/status)
done > "$info/words"
case $(tr '\n' ' ' < "$info/words") in
  *" am "*|*" read-tree "*|*" cherry-pick "*--stdin*|*" revert "*--stdin*) exit 1;;
esac

# A commit that no ref reaches is named by its hash, in the command or in the files of work in progress.
cat "$info/words" "$info"/../*_HEAD "$info"/../rebase-merge/* "$info"/../sequencer/* |
  grep -aoE '[0-9a-f]{4,}' | sed 's/$/^{commit}/' | $git cat-file --batch-check='%(objectname)' |
  sed '/ /d' > "$info/named"
$git rev-list --all --reflog --stdin < "$info/named" > "$info/commits"
{ cat "$info/named"; echo --; cat "$info/untracked"; } |
  $git rev-list -1 --full-history --all --reflog --stdin > "$info/found"
none . "$info/found"

# A directory above an untracked file is itself a file in some commit.
sed -n 's/%/%%/g; :up; s,/[^/]*$,,p; t up' "$info/untracked" | sort -u > "$info/above"
commits=$(cat "$info/commits")
while IFS= read -r above; do printf "%s:$above\n" $commits; done < "$info/above" |
  $git cat-file --buffer --batch-check='%(objecttype)' > "$info/found"
none -xE 'blob|commit' "$info/found"

# A merge moves a new file along with its renamed directory, so only the last name tells where it lands.
names="$git log -c --root --no-renames --name-only --format="
{
  $git ls-files
  $names --all --reflog ^HEAD --stdin < "$info/named"
  $names --no-walk --stdin < "$info/named"
  grep '^[^-]' "$info/words" | $names --ignore-missing --no-walk --stdin
} > "$info/listed"
tr -s '/"' '\n\n' < "$info/listed" > "$info/found"
sed 's,.*/,,' "$info/untracked" > "$info/last"
none -xFf "$info/last" "$info/found"
"""

# Succeeds, saying why, if the stash must not be applied. git would stop half-way and leave a stray file.
_STASH = r"""
stash=stash
for word in $(tr '\0' '\n' < /proc/$caller/cmdline | sed -E '1,/^(pop|apply)$/d; s/^[0-9]{1,6}$/stash@{&}/')
do case $word in -*) ;; *) stash=$word;; esac; done
sed -n 's/^!//p' "$info/unwritable" > "$info/closed"
paths=$($git diff-tree -r -z --name-only "$stash^" "$stash" |
  xargs -0r $git diff-index --cached -z --name-only "$stash" -- |
  xargs -0r $git ls-files -ci -X "$info/closed" --with-tree="$stash" -- | sort -u | paste -sd ' ')
[ -n "$paths" ]
printf '%s\n' "sbx: git: the stash changes $paths, which the task may not write. Nothing was applied." \
  "To take that change into the index alone, first run: git reset $stash -- $paths"
"""

FILES = {"info/clear.sh": _CLEAR.encode(), "info/stash.sh": _STASH.encode()}


def settings(directory: str, *, is_sparse: bool, has_nested: bool) -> list[tuple[str, str]]:
    """For the git directory that the command finds at `directory`."""
    hook, chosen = _HOOK if is_sparse else "false", [("core.fsmonitorhookversion", "2")]
    if has_nested:
        hook = f"{_IGNORE}{shlex.quote(f'{directory}/{NESTED}')} 2>/dev/null\n{hook}"
        chosen.append(("core.excludesfile", f"{directory}/{NESTED}.ignored"))
    return [("core.fsmonitor", hook), *chosen] if is_sparse or has_nested else []
