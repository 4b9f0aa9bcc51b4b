#!/usr/bin/env bash
# docs/settings.md ends with the table of the settings that the library has.
set -euo pipefail
"$SOURCE_DIR/scripts/tabulate-settings" "$BUILD_DIR/tools/sinew-info" |
    diff <(grep '^|' "$SOURCE_DIR/docs/settings.md") -
