#!/usr/bin/env bash
# Connects COUNT times, and prints a line for each: the server's name, or what went wrong.
# With a file in place of COUNT, it goes on for as long as that file exists.
# Usage: ask.sh ADDRESS PORT COUNT|FILE
export LC_ALL=C

ask() {
	local name
	{ read -r -t 30 name <"/dev/tcp/$1/$2" && echo "$name"; } 2>&1 || echo failed
}

# The kernel hides a lost first packet by sending it again.
resent() { nstat -asz TcpExtTCPSynRetrans | tail -n 1; }

if [[ $3 == /* ]]; then
	before=$(resent)
	while [[ -e $3 ]]; do
		ask "$1" "$2"
		sleep 0.1
	done
	[[ $(resent) == "$before" ]] || echo "a packet was lost"
else
	for ((i = 0; i < $3; i++)); do ask "$1" "$2"; done
fi
