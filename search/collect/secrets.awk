
# The name of a setting, variable or option that may hold a secret.
function is_secret(name) {
    name = tolower(name)
    return name ~ /pass|secret|token|key|credential/ && name !~ /wckey|^(license|gres)\//
}

# Masks the user and password of a URL, and the value in each secret NAME=VALUE or --NAME VALUE.
function masked(text,    done, name, is_assigned) {
    gsub(/:\/\/[^ \t\/]*@/, "://", text)
    if (tolower(text) !~ /pass|secret|token|key|credential/) return text
    done = ""
    while (match(text, /[A-Za-z0-9_.\/-]+[= ]/)) {
        name = substr(text, RSTART, RLENGTH - 1)
        is_assigned = substr(text, RSTART + RLENGTH - 1, 1) == "="
        done = done substr(text, 1, RSTART + RLENGTH - 1)
        text = substr(text, RSTART + RLENGTH)
        # A password may hold commas, so the rest of a list goes with it.
        if (is_secret(name) && (is_assigned || name ~ /^--/)) sub(/^("[^"]*"?|[^ \t]*)/, "removed", text)
    }
    return done text
}
