
# Turns tables whose fields are split by the unit separator into one table with "|" and a line for each row.
# Slurm escapes nothing, so a line break in the last three fields, which are free text, continues a row.
# A "|" becomes %7C, except in Constraints, where it means "or".
function print_row(    count, field, i, line) {
    if (row == "") return
    count = split(row, field, FS)
    for (i = width + 1; i <= count; i++) field[width] = field[width] " " field[i]
    for (i = 1; i <= width; i++) {
        if (column[i] == "SubmitLine") field[i] = without_payload(field[i])
        if (column[i] != "Constraints" && index(field[i], "|")) gsub(/\|/, "%7C", field[i])
        line = (i > 1 ? line "|" : "") field[i]
    }
    gsub(/\r/, " ", line)
    print line
}

# A wrapped command and exported variables say nothing about scheduling, and are where people put secrets.
function without_payload(line) {
    sub(/ --wrap[= ].*/, " --wrap=removed", line)
    gsub(/ --export[= ][^ ]*/, " --export=removed", line)
    return masked(line)
}

BEGIN { FS = "\037" }
NR == 1 { header = $0; width = split(header, column, FS); gsub(FS, "|"); print; next }
$0 == header { next }
NF >= width - 2 { print_row(); row = $0; next }
{ row = row " " $0 }
END { print_row() }
