# Runs before each block of the docs. BIN holds the programs, and ROOT is the repository.
set -eu
PATH=$BIN:$PATH
MODEL=MODEL RECIPE=qwen3_6_27b

bin/convert() { convert "$@"; }
bin/serve() { serve "$@"; }

# A server goes to the background, on a free port of the loopback interface whatever the block says.
server= port=
serve() {
  case $1 in
  chat) command serve "$@" <<<'Hello!' ;;
  smoke | bench | eval | calibrate | completion | --version | --help) command serve "$@" ;;
  *)
    stop_server
    : >.server.log
    "$BIN/serve" "$@" --host 127.0.0.1 --port 0 2>.server.log &
    server=$!
    until port=$(sed -n 's|.*127\.0\.0\.1:\([0-9]*\).*|\1|p' .server.log | head -n 1) && curl localhost/health >/dev/null 2>&1; do
      kill -0 "$server" 2>/dev/null || { cat .server.log; return 1; }
      sleep 0.1
    done
    ;;
  esac
}

stop_server() {
  local stopped=$server
  server= port=
  [ -z "$stopped" ] || { kill "$stopped" && wait "$stopped"; }
}
trap 'stop_server || exit 1' EXIT

# Every request goes to that server, and an error's status fails the block.
curl() {
  [ -n "$port" ] || { echo 'no server is running; start one in a "given" marker' >&2; return 1; }
  command curl --silent --show-error --fail-with-body --noproxy '*' --connect-to "::127.0.0.1:$port" "$@"
}

go() { (cd "$ROOT" && GOFLAGS="$(command go env GOFLAGS) -benchtime=1x" command go "$@"); }

# Stands in for llama-swap --config FILE: starts the cmd of the file's first model.
llama-swap() {
  local PORT=0 MODEL_ID
  MODEL_ID=$(sed -n '/^models:/{n;s/[ :]//gp;}' "$2")
  eval "$(sed -n '/cmd: |/,/^    [a-z]/s/^      //p' "$2" | tr '\n' ' ')"
}
