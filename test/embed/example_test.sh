#!/usr/bin/env bash
# Runs the example of a service, with clients that come and go and one that is killed.
set -euo pipefail

service=$BUILD_DIR/examples/service
export SINEW_SECRET="a secret for this test alone"

coproc server { exec "$service" serve 127.0.0.1:0 4; }
server_id=$!
trap 'kill "$server_id" 2>/dev/null || true' EXIT
exec {said}<&"${server[0]}"
read -r -u "$said" _ _ _ port

"$service" call "127.0.0.1:$port" 1000000000 &
endless_id=$!
read -r -u "$said" _
"$service" call "127.0.0.1:$port" 100 &
first=$!
"$service" call "127.0.0.1:$port" 100
kill -KILL "$endless_id"
wait "$first"
"$service" call "127.0.0.1:$port" 100
wait "$server_id"
[ "$(grep -c 'was lost' <&"$said")" = 1 ]
