
# Configuration without its secrets.
#   shown FILE                     prints the output of "scontrol show config"
#   copy SLURM_CONF FOLDER CLUSTER copies slurm.conf, gres.conf and all that they include, line for line

# These hold connection strings or key material in forms that vary by plug-in, and have no bearing on scheduling.
function is_dropped(key) {
    return is_secret(key) || tolower(key) ~ /^(auth(info|altparameters)|jobcomp(loc|params)|(accountingstorage|cert[a-z]*|tls)parameters)$/
}

function print_shown(path,    line, key) {
    while ((getline line < path) > 0) {
        key = line
        if (!(sub(/ *=.*/, "", key) && is_dropped(key))) print masked(line)
    }
}

function without_dropped_keys(line,    done, key, pair) {
    done = ""
    while (match(line, /[A-Za-z0-9_]+[ \t]*[-+*\/]?=[ \t]*("[^"]*"?|[^ \t]*)/)) {
        key = pair = substr(line, RSTART, RLENGTH)
        done = done substr(line, 1, RSTART - 1)
        line = substr(line, RSTART + RLENGTH)
        sub(/[^A-Za-z0-9_].*/, "", key)
        if (!is_dropped(key)) done = done pair
    }
    return done line
}

# Old passwords live on in comments.
function without_comment(line) {
    if (match(" " line, /[^\\]#/)) line = substr(line, 1, RSTART - 1)
    sub(/[ \t\r]+$/, "", line)
    return line
}

# The name in the folder of an included file, which is queued if it is new.
function included(path,    name) {
    gsub(/"/, "", path)
    gsub(/%c/, cluster, path)
    if (path !~ /^\//) path = home path
    if (path in copy_of) return copy_of[path]
    name = path
    sub(/.*\//, "", name)
    if (name ~ /^slurmdbd\.conf$|\.(key|pem|jwks)$/) {
        print "note: " path " is included, and left out since it holds secrets"
        return ""
    }
    # Two folders may have a file of one name, and the name may be one of ours.
    if (name in taken || name ~ /^\.|\.(psv|txt)$/) name = "included-" queued "-" name
    return enqueue(path, name)
}

function enqueue(path, name) {
    queue[++queued] = path
    taken[name] = 1
    return copy_of[path] = name
}

function copy(path, target,    status, line, more, padding, name) {
    while ((status = (getline line < path)) > 0) {
        line = without_comment(line)
        for (padding = ""; line ~ /\\$/ && (getline more < path) > 0; padding = padding "\n")
            line = substr(line, 1, length(line) - 1) without_comment(more)
        if (match(tolower(line), /^[ \t]*include[ \t]+/)) {
            name = included(substr(line, RLENGTH + 1))
            line = name == "" ? "" : "Include " name
        } else {
            line = masked(without_dropped_keys(line))
            if (cluster == "" && match(tolower(line), /^[ \t]*clustername=/)) cluster = substr(line, RLENGTH + 1)
        }
        print line padding > target
    }
    if (status == 0) printf "" > target
    close(path)
    close(target)
    return status == 0
}

function copy_all(slurm_conf, folder,    i) {
    home = slurm_conf
    sub(/[^\/]*$/, "", home)
    enqueue(slurm_conf, "slurm.conf")
    enqueue(home "gres.conf", "gres.conf")
    for (i = 1; i <= queued; i++)
        if (!copy(queue[i], folder "/" copy_of[queue[i]]) && copy_of[queue[i]] != "gres.conf")
            print "note: " copy_of[queue[i]] " is missing, since " queue[i] " cannot be read"
}

BEGIN {
    cluster = ARGV[4]
    if (ARGV[1] == "shown") print_shown(ARGV[2])
    else copy_all(ARGV[2], ARGV[3])
}
