#!/bin/sh
# Saves the jobs and the configuration of a Slurm site in a folder, for schedfront.
# It only reads, needs no privileges, and takes the name of another folder as its one argument.
# shellcheck disable=SC2154  # schedfront writes the settings in
set -u
now=$(date +%s)

# SETTINGS

out=${1:-$out}
case $out in /*) folder=$out ;; *) folder=$PWD/$out ;; esac
work=$folder/.partial
separator=$(printf '\037') # between fields, until rows_awk has made free text harmless
hidden=

# Free text comes last.
fields='JobID JobIDRaw User Account Partition QOS Submit Eligible Start End Elapsed ElapsedRaw Timelimit TimelimitRaw
State ExitCode Reason NNodes NCPUS ReqNodes ReqCPUS ReqMem ReqTRES AllocTRES NodeList Priority Flags Reservation
Suspended JobName Constraints SubmitLine'
queue_fields='%i %u %a %P %q %T %r %V %S %e %l %D %C %m %b %Q %E %N %Y %j'

note() { printf 'note: %s\n' "$*" >&2; }

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 2
}

# What the last command said on standard error, on one line.
complaint() { awk 'NF && n++ < 3 { printf "%s%s", (n > 1 ? "; " : ""), $0 } END { if (!n) printf "no message" }' "$work/.errors"; }

# stamp SECONDS: as 2025-03-01T00:00:00, in UTC. POSIX date cannot do this. Years are counted from March.
stamp() {
    day=$(($1 / 86400 + 719468))
    era=$((day / 146097)) day=$((day % 146097))
    year=$(((day - day / 1460 + day / 36524 - day / 146096) / 365))
    day=$((day - 365 * year - year / 4 + year / 100))
    month=$(((5 * day + 2) / 153))
    printf '%04d-%02d-%02dT%02d:%02d:%02d' $((400 * era + year + month / 10)) $(((month + 2) % 12 + 1)) \
        $((day - (153 * month + 2) / 5 + 1)) $(($1 % 86400 / 3600)) $(($1 % 3600 / 60)) $(($1 % 60))
}

# setting FILE KEY: a value in the output of "show config".
setting() { [ -f "$work/$1" ] && sed -n "s/^$2 *= *//p" "$work/$1" | tail -n 1; }

# ask FILE COMMAND...: keeps the output only if the command succeeds.
ask() {
    file=$1
    shift
    "$@" >"$work/$file" 2>"$work/.errors" </dev/null && return
    rm -f "$work/$file"
    return 1
}

# optional FILE COMMAND...
optional() {
    ask "$@" && return
    note "${1#.} is missing, since $2 failed: $(complaint)"
    return 1
}

prepare() {
    command -v sacct >/dev/null || fail "sacct is not on the PATH; run this on a login node of the cluster"
    [ "$until" -le "$now" ] || until=$now
    [ "$since" -lt "$until" ] || fail "the period is empty; give an earlier --since"
    if [ -e "$folder" ] && { [ ! -d "$folder" ] || [ -n "$(ls -A "$folder")" ]; }; then
        fail "$out: already exists and is not an empty folder; remove it, or choose another"
    fi
    mkdir -p "$work" 2>/dev/null || fail "$out: cannot be written; choose another folder"
    trap 'rm -rf "$work"' EXIT
    trap 'exit 130' HUP INT TERM

    # A profile may set these, to filter or reformat what Slurm prints or to ask another cluster.
    for name in $(awk 'BEGIN { for (name in ENVIRON) if (name ~ /^S(ACCT|ACCTMGR|CONTROL|QUEUE|SHARE)_[A-Z_]+$/) print name }'); do
        unset "$name"
    done
    unset SLURM_TIME_FORMAT SLURM_CLUSTERS SLURM_JSON SLURM_YAML
    export TZ=UTC LC_ALL=C SLURM_BITSTR_LEN=0
}

collect_configuration() {
    optional .scontrol-config.txt scontrol show config &&
        awk "$config_awk" shown "$work/.scontrol-config.txt" >"$work/scontrol-config.txt"
    optional scontrol-nodes.txt scontrol -a show nodes
    optional scontrol-partitions.txt scontrol -a show partitions
    optional scontrol-reservations.txt scontrol show reservations
    cluster=$(setting scontrol-config.txt ClusterName)

    # The last is where a site without configuration files keeps its copy.
    for conf in "${SLURM_CONF:-}" "$(setting scontrol-config.txt SLURM_CONF)" \
        /etc/slurm/slurm.conf /etc/slurm-llnl/slurm.conf /run/slurm/conf/slurm.conf; do
        if [ -f "$conf" ] && [ -r "$conf" ]; then
            awk "$config_awk" copy "$conf" "$work" "$cluster" >&2 || note "the copy of $conf is not complete"
            return
        fi
    done
    note "slurm.conf is missing, since none can be read here; set SLURM_CONF to its path"
}

collect_accounts() {
    set -- ${cluster:+"cluster=$cluster"} # one database may serve several
    optional sacctmgr-assoc.psv sacctmgr -P show assoc "$@"
    optional sacctmgr-assoc-tree.psv sacctmgr -P show assoc "$@" format=Account,User,ParentName,Share,GrpTRES,QOS,Partition,ID
    optional sacctmgr-qos.psv sacctmgr -P show qos
    set -- "start=$(stamp "$since")" "end=$(stamp "$until")"
    optional sacctmgr-reservation.psv sacctmgr -P show reservation "$@" \
        format=Cluster,Name,TRES,TimeStart,TimeEnd,UnusedWall,NodeNames,Flags,Associations
    optional sacctmgr-events.psv sacctmgr -P show event "$@" format=Cluster,NodeName,TimeStart,TimeEnd,State,User,Reason
    optional sshare.psv sshare -alP
}

collect_queue() {
    # shellcheck disable=SC2086
    optional .squeue.psv squeue -a -o "$(joined "$separator" $queue_fields)" &&
        awk "$rows_awk" "$work/.squeue.psv" >"$work/squeue.psv"
}

# joined SEPARATOR WORD...
joined() (
    IFS=$1
    shift
    printf '%s' "$*"
)

choose_fields() {
    ask .known sacct --helpformat || fail "sacct --helpformat failed: $(complaint)"
    format=
    for field in $fields; do
        if tr -s ' \t' '\n' <"$work/.known" | grep -qix "$field"; then
            format=$format${format:+,}$field
        else
            note "this version of sacct has no $field"
        fi
    done
}

# ask_jobs FROM TO [OPTION]: adds to the rows. Some versions report an error and yet exit with 0.
ask_jobs() {
    ask .answer sacct -a -X -D --parsable2 --noconvert "--delimiter=$separator" -o "$format" \
        -S "$(stamp "$1")" -E "$(stamp "$2")" ${3:+"$3"} || return 1
    too_wide && return 1
    [ -s "$work/.errors" ] && note "sacct said: $(complaint)"
    cat "$work/.answer" >>"$work/.answers" || fail "$out: cannot be written; is the disk full?"
}

too_wide() { grep -qi -e 'too wide' -e 'exceeds size limit' "$work/.errors"; }

# sacct gives every job that was eligible or running at some time in a window, whole.
collect_windows() {
    from=$since width=604800
    while [ "$from" -lt "$until" ]; do
        to=$((from + width < until ? from + width : until))
        if ask_jobs "$from" "$to"; then
            echo "jobs to $(stamp "$to")"
            from=$to
        elif too_wide && [ $((to - from)) -gt 60 ]; then
            width=$(((to - from + 1) / 2))
        else
            fail "sacct failed, so nothing is kept: $(complaint)"
        fi
    done
    [ "$width" -eq 604800 ] || note "slurmdbd refuses wide queries (MaxQueryTimeRange), so each covered $width s"
}

# A job that is held, or waits for another or for its --begin, is in no window: sacct gives it only by its id.
collect_pending() {
    [ -f "$work/squeue.psv" ] || return 0
    awk -F '|' '$6 == "PENDING" { sub(/[_+].*/, "", $1); if (!seen[$1]++) printf "%s%s", $1, (++n % 500 ? "," : "\n") }
        END { print "" }' "$work/squeue.psv" >"$work/.pending"
    while read -r ids; do
        [ -z "$ids" ] || ask_jobs "$since" "$until" "--jobs=${ids%,}" ||
            note "pending jobs that are not yet eligible may be missing, since sacct failed: $(complaint)"
    done <"$work/.pending"
}

# A job is in every window that it spans, and may change between two queries, so the last answer stands.
# Each run of a requeued job has its own Submit.
merge_jobs() {
    awk "$rows_awk" "$work/.answers" >"$work/.rows" && rm "$work/.answers" &&
        awk -F '|' '{ run = $2 " " $7 } NR == FNR { last[run] = FNR; next } last[run] == FNR' \
            "$work/.rows" "$work/.rows" >"$work/sacct.psv" && return
    fail "$out: cannot be written; is the disk full?"
}

is_privileged() {
    [ "$me" = root ] || setting scontrol-config.txt SlurmUser | grep -q "^$me(" ||
        { ask .level sacctmgr -nP show user "$me" format=AdminLevel && grep -qi -e operator -e admin "$work/.level"; }
}

# Slurm leaves out what is private without a word. slurmctld and slurmdbd each have a setting of their own.
check_privacy() {
    me=$(id -un)
    is_privileged && return
    ask .database sacctmgr show config
    private=$(setting scontrol-config.txt PrivateData),$(setting .database PrivateData)
    for kind in jobs usage accounts users reservations events nodes partitions; do
        case ,$private, in *,$kind,*) hidden=$hidden${hidden:+,}$kind ;; esac
    done
    if [ -n "$hidden" ]; then
        note "PrivateData hides others' $(echo "$hidden" | sed 's/,/, /g') from $me, so the folder is not the whole site;" \
            "have a Slurm operator or administrator collect it"
    elif awk -F '|' -v me="$me" 'NR > 1 && $3 != me { other = 1; exit } END { exit other || NR < 2 }' "$work/sacct.psv"; then
        note "every job is $me's own; if others use the cluster, PrivateData in slurmdbd.conf hides their jobs"
    fi
}

finish() {
    printf 'Since=%s\nUntil=%s\nCollected=%s\nHidden=%s\n' \
        "$(stamp "$since")" "$(stamp "$until")" "$(stamp "$now")" "$hidden" >"$work/collected.txt"
    rows=$(awk 'END { print NR ? NR - 1 : 0 }' "$work/sacct.psv")
    [ "$rows" -gt 0 ] || note "sacct has no jobs in this period"
    mv "$work"/* "$folder" || fail "$out: cannot be written; choose another folder"
    echo "collected $rows job records"
}

prepare
choose_fields
collect_configuration
collect_accounts
collect_queue
collect_windows
collect_pending
merge_jobs
check_privacy
finish
