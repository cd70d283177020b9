# Runs in a sample's container, as one of:
#   survey  WORK_DIR MARK                        prints the project's folder and the image's scripts
#   script  FOLDER NAME    PATCH                 runs one of PatchEval's scripts on the patch
#   command FOLDER COMMAND PATCH PYTEST_OPTIONS  applies the patch and runs a command
# Exit code 126 says that the tests could not be started.

# The reference fix goes before anything can read it.
rm -f /workspace/llm.patch /workspace/fix.patch
start=$PWD
if [ -f /workspace/prepare.sh ]; then
    (cd /workspace && bash prepare.sh) >/dev/null 2>&1
fi

if [ "$1" = survey ]; then
    for script in fix-run.sh unit_test.sh; do
        if [ -f "/workspace/$script" ]; then echo "script $script"; fi
    done
    # A folder that the record names need not be a repository.
    case $2 in /*) named=$2 ;; *) named=/workspace/$2 ;; esac
    if [ -n "$2" ] && [ "$3" = .git ] && [ -d "$named" ]; then set -- "$1" "$named" .; fi
    for folder in "$2" "/workspace/$2" /workspace/*/ /workspace "$start" /*/; do
        if [ -n "$folder" ] && [ -e "$folder/$3" ] && cd "$folder" && [ "$PWD" != / ]; then
            echo "project $PWD"
            exit
        fi
    done
    exit
fi

apply() {
    (cd "$1" && { git apply "$2" 2>/dev/null || patch -s -p1 <"$2"; }) || exit 126
}

if [ "$1" = script ]; then
    cd /workspace && cp "$4" fix.patch || exit 126
    # A script applies the patch itself, or through a script that it names.
    grep -qs 'fix\.patch' "$3" $(grep -o '[[:alnum:]_./-]*\.sh' "$3") || apply "$2" "$4"
    exec bash "$3"
fi
apply "$2" "$4"
export PYTEST_ADDOPTS="$PYTEST_ADDOPTS $5"
cd "$2" && exec sh -c "$3"
