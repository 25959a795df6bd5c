#!/bin/sh
# WANT_JSON
# Ansible's async wrapper can only start a module, so this one starts the binary that the action
# plugin has put beside it. Every other task runs the binary directly.
binary=${0%/*}/kube_netprep
if [ -x "$binary" ]; then
	exec "$binary" "$1"
fi
echo '{"changed": false, "failed": true, "msg": "kube_netprep cannot run from the temporary folder. If that is mounted noexec, set ansible_remote_tmp to a folder that is not, or drop async."}'
exit 1
