# Runs one server in the current folder, taking an order from each line of standard input.
# The input ends when the owning process does, however it dies, and the server goes with it.
trap '' PIPE
ulimit -n "$(ulimit -H -n)"
ulimit -n
stop() {
    [ -z "$pid" ] || { kill -KILL "$pid"; wait "$pid"; }
    pid=
}
while read -r order; do
    case $order in
    start)
        asd --foreground --config-file asd.conf </dev/null >asd.log 2>&1 &
        pid=$!
        ;;
    stop) stop ;;
    *) kill "-$order" "$pid" ;;
    esac
    echo "$pid"
done
stop
rm -rf "${1:?}"
