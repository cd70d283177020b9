# Makes this folder a repository at a commit called $name, on $branch, $since commits after $tag.
# The commits are made up: they have no author and no message.
set -e
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
unset GIT_CONFIG_COUNT GIT_CONFIG_PARAMETERS
export GIT_AUTHOR_NAME=nobody GIT_AUTHOR_EMAIL= GIT_COMMITTER_NAME=nobody GIT_COMMITTER_EMAIL=
git init -q --template= --object-format="$format" .
git add --all --force
tree=$(git write-tree)
first=$(git commit-tree -m copy "$tree")
last=$first
for _ in $(seq "$since"); do
  last=$(git commit-tree -m copy -p "$last" "$tree")
done
if [ -n "$name" ]; then
  # Git reads a replaced commit without checking its name, but wants a file under that name.
  file() { echo ".git/objects/$(echo "$1" | sed 's|..|&/|')"; }
  mkdir -p "$(dirname "$(file "$name")")" .git/refs/replace
  [ "$name" = "$last" ] || cp "$(file "$last")" "$(file "$name")"
  [ "$name" = "$last" ] || echo "$last" >".git/refs/replace/$name"
  [ "$first" != "$last" ] || first=$name
  last=$name
fi
if [ -n "$branch" ]; then
  git update-ref "refs/heads/$branch" "$last"
  git symbolic-ref HEAD "refs/heads/$branch"
else
  echo "$last" >.git/HEAD
fi
[ -z "$tag" ] || git tag --annotate --message=copy -- "$tag" "$first"
