
# Reads slurm.conf and what it includes, checks the old values in EDITS, and writes the edited files into SAVED.
# A statement is a line with its continuations and without its comments. Only the characters that differ are touched.

function stop(problem) {
    print problem
    exit 1
}

function read_file(path, depth,    file, status, line, count, n, code, is_open, first) {
    if (depth > 10) stop("files include each other without end")
    if (!(path in number_of)) {
        file = number_of[path] = ++files
        path_of[file] = path
        while ((status = (getline line < path)) > 0) text[file, ++count] = line
        if (status < 0) stop(path " cannot be read")
        close(path)
        lines[file] = count + 0
    }
    file = number_of[path]
    for (n = 1; n <= lines[file]; n++) {
        if (!is_open) {
            first = n
            code = ""
        }
        line = text[file, n]
        if (match(" " line, /[^\\]#/)) line = substr(line, 1, RSTART - 1)
        sub(/[ \t\r]+$/, "", line)
        is_open = sub(/\\$/, "", line)
        offset[file, n] = length(code)
        width[file, n] = length(line)
        head[file, n] = first
        code = code line
        if (!is_open || n == lines[file]) read_statement(file, first, n, code, depth)
    }
    ends_open[file] = is_open
}

function read_statement(file, first, last, code, depth,    statement, at, pair, key, value, entry, kind, known, count) {
    if (match(tolower(code), /^[ \t]*include[ \t]+/)) {
        value = substr(code, RLENGTH + 1)
        gsub(/"/, "", value)
        while ((at = index(value, "%c"))) value = substr(value, 1, at - 1) tolower(said["", "clustername"]) substr(value, at + 2)
        read_file(value ~ /^\// ? value : "./" value, depth + 1)
        return
    }
    statement = file SUBSEP first
    code_of[statement] = code
    last_of[statement] = file SUBSEP last
    for (at = 1; match(substr(code, at), /[A-Za-z0-9_]+[ \t]*=[ \t]*("[^"]*"|[^ \t]*)/); at += length(pair)) {
        at += RSTART - 1
        key = value = pair = substr(code, at, RLENGTH)
        sub(/[ \t]*=.*/, "", key)
        key = tolower(key)
        sub(/^[^=]*=[ \t]*/, "", value)
        gsub(/^"|"$/, "", value)
        if (!count++ && key ~ /^(nodename|nodeset|partitionname|downnodes|frontendname|switchname|blockname)$/) {
            kind = key
            entry = kind "=" (toupper(value) == "DEFAULT" ? "DEFAULT" : value)
            statement_of[entry] = statement
            for (known = split(default_keys[kind], keys, " "); known > 0; known--)
                said[entry, keys[known]] = said[kind "=DEFAULT", keys[known]]
        } else if (entry == kind "=DEFAULT" && !index(default_keys[kind] " ", " " key " ")) {
            default_keys[kind] = default_keys[kind] " " key
        }
        said[entry, key] = value
        if (!times[entry, key]++) key_count[entry]++
        place[entry, key, times[entry, key]] = statement SUBSEP at SUBSEP length(pair)
    }
}

function replace(statement, at, old, new,    i, parts) {
    if (old == new) return
    while (length(old) > 1 && new != "" && substr(old, 1, 1) == substr(new, 1, 1)) {
        old = substr(old, 2)
        new = substr(new, 2)
        at++
    }
    while (length(old) > 1 && new != "" && substr(old, length(old)) == substr(new, length(new))) {
        old = substr(old, 1, length(old) - 1)
        new = substr(new, 1, length(new) - 1)
    }
    for (i = 0; i < length(old); i++) put[statement, at + i] = i ? "" : new
    touch(statement)
}

function touch(statement,    parts) {
    split(statement, parts, SUBSEP)
    is_touched[statement] = is_changed[parts[1]] = 1
}

function quoted(value) {
    return value == "" || value ~ / / ? "\"" value "\"" : value
}

function rewrite(where, is_removed, value,    parts, statement, at, old) {
    split(where, parts, SUBSEP)
    statement = parts[1] SUBSEP parts[2]
    at = parts[3] + 0
    old = substr(code_of[statement], at, parts[4])
    if (is_removed) {
        while (at > 1 && substr(code_of[statement], at - 1, 1) ~ /[ \t]/) old = substr(code_of[statement], --at, 1) old
        replace(statement, at, old, "")
    } else {
        match(old, /=[ \t]*/)
        replace(statement, at, old, substr(old, 1, RSTART + RLENGTH - 1) quoted(value))
    }
}

function append(line) {
    added[++additions] = line
    is_changed[1] = 1
}

function edit(action, label, name, old, new,    entry, key, statement, i) {
    i = index(label, "=")
    entry = tolower(substr(label, 1, i)) substr(label, i + 1)
    key = tolower(name)
    if (action == "add") {
        if (entry in statement_of) stop("the files already have " label)
        return append(new)
    }
    if (entry != "" && !(entry in statement_of)) stop("the files have no line for " label)
    if (entry != "") statement = statement_of[entry]
    if (action == "drop") {
        is_dropped[statement] = 1
        touch(statement)
    } else if (action == "follow") {
        if (key_count[entry] != old + 0) stop("the line for " label " has other keys")
        following[last_of[statement], ++followers[last_of[statement]]] = new
        touch(statement)
    } else if (tolower(said[entry, key]) != tolower(old)) {
        stop("the files have " label (label == "" ? "" : " ") name "=" said[entry, key] " and not " (old == "" ? "none" : old))
    } else if (action == "unset") {
        for (i = 1; i <= times[entry, key]; i++) rewrite(place[entry, key, i], 1)
    } else if (times[entry, key]) {
        if (old != new "") rewrite(place[entry, key, times[entry, key]], 0, new)
    } else if (entry == "") {
        append(name "=" quoted(new))
    } else {
        tail[last_of[statement]] = tail[last_of[statement]] " " name "=" quoted(new)
        touch(statement)
    }
}

function rendered(file, n,    statement, line, i, at) {
    statement = file SUBSEP head[file, n]
    if (!(statement in is_touched)) return text[file, n]
    if (statement in is_dropped) return "# " text[file, n]
    for (i = 1; i <= width[file, n]; i++) {
        at = statement SUBSEP (offset[file, n] + i)
        line = line (at in put ? put[at] : substr(text[file, n], i, 1))
    }
    return line tail[file, n] substr(text[file, n], i)
}

function write_file(file,    target, ending, n, i) {
    target = ENVIRON["SAVED"] "/file" file ".after"
    ending = text[file, 1] ~ /\r$/ ? "\r" : ""
    for (n = 1; n <= lines[file]; n++) {
        print rendered(file, n) > target
        for (i = 1; i <= followers[file, n]; i++) print following[file, n, i] ending > target
    }
    if (file == 1 && additions && ends_open[file]) print ending > target
    for (i = 1; file == 1 && i <= additions; i++) print added[i] ending > target
    if (close(target)) stop(target " cannot be written")
    print file, path_of[file] > (ENVIRON["SAVED"] "/files")
}

BEGIN {
    read_file("./slurm.conf", 0)
    if (ENVIRON["CLUSTER"] != "" && tolower(said["", "clustername"]) != tolower(ENVIRON["CLUSTER"]))
        stop("the files have ClusterName=" said["", "clustername"] " and not " ENVIRON["CLUSTER"])
    total = split(ENVIRON["EDITS"], rows, "\n")
    for (row = 1; row <= total; row++) {
        split(rows[row], cells, "\t")
        edit(cells[1], cells[2] "", cells[3] "", cells[4] "", cells[5] "")
    }
    for (row = 1; row <= files; row++) if (row in is_changed) write_file(row)
}
