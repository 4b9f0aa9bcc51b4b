# Fills in a manual page from the code, so that each option, call and setting is described once.
# A line "@KIND FILE" in the page becomes scdoc text made from FILE, under the folder `top`:
#
#   @synopsis, @options, @notes   the parts of a tool's `usage` string: before, in and after its table
#   @conventions, @calls          sinew.h's first comment, and its functions by section
#   @settings                     the rows of settings.def

function escaped(text) {
    gsub(/[\\*_]/, "\\\\&", text)
    return text
}

# The C string literals on a line, joined.
function literals(line,    text) {
    while (match(line, /"([^"\\]|\\.)*"/)) {
        text = text substr(line, RSTART + 1, RLENGTH - 2)
        line = substr(line, RSTART + RLENGTH)
    }
    gsub(/\\"/, "\"", text)
    return text
}

function emit(text) {
    print text
    emitted++
}

function define(term, text) {
    emit("*" escaped(term) "*\n\t" escaped(text) "\n")
}

# Sets help[1...] to the lines of the `usage` string, and returns their number.
function read_usage(    i, text) {
    for (i = 1; i <= count && source[i] !~ /char usage\[\] =/; i++) {}
    while (++i <= count) {
        text = text literals(source[i])
        if (source[i] ~ /";$/) break
    }
    return split(text, help, /\\n/)
}

function synopsis(    i, lines, line) {
    lines = read_usage()
    for (i = 1; i <= lines && help[i] ~ /^(Usage:| )/; i++) {
        line = escaped(substr(help[i], length("Usage: ") + 1))
        sub(/sinew-[a-z]+/, "*&*", line)
        emit(line "\n")
    }
}

# The columns are the option, its meaning, and perhaps a variable.
function options(    i, lines, column, text, more) {
    lines = read_usage()
    for (i = 1; i <= lines; i++) {
        if (help[i] !~ /^  -/) continue
        split(substr(help[i], 3), column, /   */)
        for (text = column[2]; help[i + 1] ~ /^   /; text = text more) {
            more = help[++i]
            sub(/^ +/, " ", more)
        }
        define(column[1], text (column[3] ? " (" column[3] ")" : ""))
    }
}

function notes(    i, lines) {
    lines = read_usage()
    for (i = lines; i > 1 && help[i - 1] !~ /^ /; i--) {}
    for (; i <= lines; i++)
        if (help[i] != "") emit(escaped(help[i]))
}

function conventions(    i, line) {
    for (i = 1; i <= count && source[i] !~ /\*\//; i++) {
        line = escaped(substr(source[i], length(" * ") + 1))
        if (line ~ /^[- ] /) emit(line)
    }
}

function calls(    i, section, names) {
    for (i = 1; i <= count + 1; i++)
        if (i > count || source[i] ~ /^\/\* ---- /) {
            if (names) define(section, substr(names, length(", ") + 1))
            section = substr(source[i], length("/* ---- ") + 1)
            sub(/(:| -).*/, "", section)
            names = ""
        } else if (source[i] ~ /^[a-z]/ && source[i] !~ /^typedef/ &&
                   match(source[i], /sinew_[a-z0-9_]+\(/))
            names = names ", " substr(source[i], RSTART, RLENGTH - 1)
}

function settings(    i, row, field, value) {
    for (i = 1; i <= count; i++) {
        if (source[i] !~ /^SETTING\(/) continue
        for (row = source[i]; row !~ /"\)$/ && i < count; row = row source[++i]) {}
        split(row, field, /[(,] */)
        match(row, /"[^"]*"/)
        value = substr(row, RSTART + 1, RLENGTH - 2)
        define("SINEW_" toupper(field[2]) "=" value, literals(substr(row, RSTART + RLENGTH)))
    }
}

/^@/ {
    for (count = 0; (getline source[count + 1] <(top "/" $2)) > 0; count++) {}
    close(top "/" $2)
    emitted = 0
    if ($1 == "@synopsis") synopsis()
    if ($1 == "@options") options()
    if ($1 == "@notes") notes()
    if ($1 == "@conventions") conventions()
    if ($1 == "@calls") calls()
    if ($1 == "@settings") settings()
    if (emitted) next
    print FILENAME ":" FNR ": " $2 " gives nothing for " $1 >"/dev/stderr"
    exit 1
}

{ print }
