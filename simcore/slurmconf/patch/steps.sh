# shellcheck shell=sh disable=SC2154  # schedfront writes the values in above

say() { printf '%s\n' "$*"; }

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 2
}

refuse() { fail "$*; nothing was changed"; }

outdated() { refuse "$*, so the site is not as it was replayed; collect it again"; }

locate() {
    [ $# -le 1 ] || refuse "give only the folder of slurm.conf"
    if [ $# -eq 1 ]; then
        folder=$1
    elif [ -n "${SLURM_CONF:-}" ]; then
        folder=$(dirname -- "$SLURM_CONF")
    elif [ -f /etc/slurm-llnl/slurm.conf ] && [ ! -f /etc/slurm/slurm.conf ]; then
        folder=/etc/slurm-llnl
    else
        folder=/etc/slurm
    fi
    case $folder in /*) ;; *) folder=$PWD/$folder ;; esac
    [ -f "$folder/slurm.conf" ] || refuse "$folder has no slurm.conf; give the folder that has"
    cd "$folder" || refuse "$folder cannot be entered"
    saved=.schedfront-$patch
    unset SLURM_CLUSTERS SLURM_JSON SLURM_YAML SCONTROL_JSON SCONTROL_YAML SACCTMGR_JSON SACCTMGR_YAML
    export SLURM_CONF="$folder/slurm.conf" LC_ALL=C
    umask 077
}

# shown KEY: its value in the output of "scontrol show config".
shown() {
    say "$configuration" | awk -v key="$1" 'tolower($1) == tolower(key) && $2 == "=" { print $3; exit }'
}

is_same() { [ "$(say "$1" | tr '[:upper:]' '[:lower:]')" = "$(say "$2" | tr '[:upper:]' '[:lower:]')" ]; }

# expect_setting KEY VALUE
expect_setting() {
    [ -n "${configuration:-}" ] || configuration=$(scontrol show config) || refuse "scontrol show config failed"
    is_same "$(shown "$1")" "$2" || outdated "slurmctld has $1=$(shown "$1") and not $2"
}

# limit KIND NAME ACCOUNT KEY [WOPLimits]: PARTITION|VALUE for each of its associations, that of no partition first.
limit() {
    case $1 in
    qos) rows=$(sacctmgr -nP show qos where "name=$2" "format=Name,$4") && say "$rows" | sed -n 's/^[^|]*|/|/p' ;;
    account) associations "$2" "" "$4" "${5:-}" ;;
    user) associations "$3" "$2" "$4" "${5:-}" ;;
    esac
}

associations() {
    rows=$(sacctmgr -nP show assoc ${4:+"$4"} where ${cluster:+"cluster=$cluster"} "account=$1" ${2:+"user=$2"} \
        "format=User,Partition,$3") || return
    say "$rows" | OWNER=$2 awk -F '|' 'NF == 3 && $1 "" == ENVIRON["OWNER"] { print $2 "|" $3 }' | sort -t '|' -k 1,1
}

expect_no_qos() {
    found=$(limit qos "$1" "" Priority) || refuse "sacctmgr failed"
    [ -z "$found" ] || outdated "there is already a QOS $1"
}

# These four take what each_limit gives.
expect_limit() {
    found=$(limit "$2" "$3" "$4" "$5") || refuse "sacctmgr failed"
    [ -n "$found" ] || outdated "there is no $2 $3${4:+ in $4}"
    found=$(say "$found" | sed -n '1s/^[^|]*|//p')
    [ "$found" = "$6" ] || outdated "the $2 $3 has $5=$found and not ${6:-none}"
}

# Without what it inherits, so that it inherits that again.
keep_limit() { limit "$2" "$3" "$4" "$5" WOPLimits >"$saved/limit$1.$stage" || abandon "sacctmgr failed"; }

expect_limit_applied() {
    [ ! -f "$saved/applied" ] || is_as "$saved/limit$1.after" "$@" || is_as "$saved/limit$1.before" "$@" ||
        refuse "$5 of the $2 $3 has been changed again since apply.sh, or sacctmgr failed"
}

restore_limit() {
    [ -s "$saved/limit$1.before" ] || return 0
    is_as "$saved/limit$1.before" "$@" && return
    scope=$cluster
    [ "$2" != qos ] || scope=
    while IFS='|' read -r partition value; do
        attempt sacctmgr -i modify "$2" where "name=$3" ${4:+"account=$4"} ${scope:+"cluster=$scope"} \
            ${partition:+"partition=$partition"} set "$5=$(as_argument "$5" "$value" "$7")"
    done <"$saved/limit$1.before"
    is_as "$saved/limit$1.before" "$@" || {
        say "$5 of the $2 $3 is not yet as it was" >&2
        failures=yes
    }
}

is_as() { limit "$3" "$4" "$5" "$6" WOPLimits | cmp -s - "$1"; }

# as_argument KEY OLD NEW: what turns NEW back into OLD. sacctmgr shows amounts such as 62.50G, but does not take them.
as_argument() {
    case $1:$2 in
    *TRES*:*)
        OLD=$2 NEW=$3 awk 'BEGIN {
            for (i = split(ENVIRON["OLD"], items, ","); i > 0; i--) {
                split(items[i], parts, "=")
                old[tolower(parts[1])] = parts[2]
            }
            count = split(ENVIRON["NEW"], items, ",")
            for (i = 1; i <= count; i++) {
                sub(/=.*/, "", items[i])
                value = items[i] in old ? old[items[i]] : -1
                unit = index("KMGTP", substr(value, length(value)))
                if (unit && value ~ /\./) value = sprintf("%.0f%s", value * 1024, substr("KMGTP", unit - 1, unit > 1))
                printf "%s%s=%s", (i > 1 ? "," : ""), items[i], value
            }
        }'
        ;;
    Preempt:) ;;
    *:) say -1 ;;
    *) say "$2" ;;
    esac
}

# sacctmgr fails if a value is already as it is asked to be.
succeeds() {
    output=$("$@" 2>&1 </dev/null) && return
    case $output in *"Nothing modified"* | *"Nothing deleted"*) return 0 ;; esac
    say "$output" >&2
    return 1
}

attempt() { succeeds "$@" || failures=yes; }

must() { succeeds "$@" || abandon "$* failed"; }

# each_file COMMAND: with the stem of its copies, and its path.
each_file() {
    while read -r number path; do "$1" "$saved/file$number" "$path"; done <"$saved/files"
}

keep_file() { { [ -w "$2" ] && cat "$2" >"$1.before"; } || abandon "$2 cannot be written"; }

# Writing into a file keeps its owner, its mode and the links to it.
install_file() { cat "$1.after" >"$2" || abandon "$2 cannot be written"; }

restore_file() { [ ! -f "$1.before" ] || cmp -s "$1.before" "$2" || cat "$1.before" >"$2" || failures=yes; }

expect_file_applied() {
    [ ! -f "$saved/applied" ] || cmp -s "$1.after" "$2" || cmp -s "$1.before" "$2" ||
        refuse "$2 has been changed again since apply.sh; undo that first, or compare it with $folder/$1.before"
}

name_file() { say "changed $2; if the nodes have their own copies, copy it to them"; }

begin_applying() {
    [ ! -e "$saved" ] || refuse "this patch is already applied, as $folder/$saved shows; run rollback.sh first"
}

prepare() {
    mkdir "$saved" 2>/dev/null || refuse "$folder cannot be written"
    : >"$saved/files"
    if ! problem=$(EDITS=$edits CLUSTER=$cluster SAVED=$saved awk "$editor"); then
        rm -r "$saved"
        outdated "${problem:-awk failed}"
    fi
    trap 'abandon interrupted' HUP INT TERM
    has_begun=
    each_file keep_file
    stage=before
    each_limit keep_limit
    has_begun=yes
}

# Every Slurm command reads slurm.conf, so one that works shows that the new files can be read.
install_files() {
    stage=after
    each_limit keep_limit
    each_file install_file
    [ ! -s "$saved/files" ] || must scontrol show config
    each_file name_file
}

finish_applying() {
    : >"$saved/applied"
    say "applied; rollback.sh undoes it"
}

abandon() {
    trap '' HUP INT TERM
    failures=
    if [ -n "$has_begun" ]; then
        each_file restore_file
        each_limit restore_limit
        remove_new_qos
    fi
    [ -z "$failures" ] || fail "$*, and not all could be undone; mend that, and run rollback.sh"
    rm -r "$saved"
    fail "$*; all is as it was"
}

begin_rolling_back() {
    [ -f "$saved/files" ] || refuse "this patch has not been applied in $folder"
    each_file expect_file_applied
    each_limit expect_limit_applied
    rm -f "$saved/applied"
    failures=
}

restore_files() {
    each_file restore_file
    [ -z "$failures" ] || fail "not every file could be written; mend that, and run this again"
    each_file name_file
}

finish_rolling_back() {
    each_limit restore_limit
    remove_new_qos
    [ -z "$failures" ] || fail "the files are restored, but not every limit; mend that, and run this again"
    rm -r "$saved"
    say "rolled back"
}
