---
# kubespray's variables get no default here: one would hide kubespray's own, and the module's.
kube_netprep_options: {}
kube_netprep_proxy_config_file: ""
kube_netprep_kubespray: false

kube_netprep_audit_json: ""
kube_netprep_audit_markdown: ""
kube_netprep_audit_fail: true

kube_netprep_connectivity_json: ""
kube_netprep_connectivity_markdown: ""
kube_netprep_connectivity_fail: true
kube_netprep_connectivity_timeout: 4
kube_netprep_connectivity_deadline: 0

kube_netprep_doctor_json: ""
kube_netprep_doctor_markdown: ""
kube_netprep_doctor_fail: true
kube_netprep_doctor_timeout: 4
kube_netprep_doctor_deadline: 0
kube_netprep_doctor_pod: ""
kube_netprep_doctor_target: ""

kube_netprep_switch_batch: 10%
kube_netprep_switch_drain: false
kube_netprep_switch_timeout: 30
