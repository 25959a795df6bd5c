#!/bin/sh
# Starts, on a test node, a process named kube-proxy that answers with a mode as the real one does.
# Usage: run-kube-proxy.sh MODE
set -eu
[ -d /opt/lab ] || { echo "run-kube-proxy.sh runs only on a test host" >&2; exit 1; }
cd /opt/lab
cp /usr/bin/socat kube-proxy
printf 'HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s' "${#1}" "$1" >proxy-mode
./kube-proxy TCP-LISTEN:10249,bind=127.0.0.1,reuseaddr,fork 'SYSTEM:sed -n /^.$/q; cat proxy-mode' </dev/null >/dev/null 2>&1 &
timeout 120 sh -c 'until ss -Hltn sport 10249 | grep -q .; do sleep 0.05; done'
