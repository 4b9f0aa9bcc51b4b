# Takes docs/tutorial.md apart, into the current folder. A block of C or CMake becomes the file that
# its first line names. Of the console blocks, the commands go to `commands`, and what they are said
# to print goes to `wanted`.
/^```/ {
    kind = substr($0, 4)
    file = ""
    next
}
kind == "console" {
    if (sub(/^\$ /, "")) print >"commands"
    else print >"wanted"
}
kind == "c" || kind == "cmake" {
    if (!file) file = $2
    print >file
}
