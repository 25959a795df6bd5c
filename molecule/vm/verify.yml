---
- name: Verify with the host's own tools
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: After the reboot IPVS works, though no further module can load
      ansible.builtin.raw: "{{ item }}"
      changed_when: false
      loop:
        - sysctl -w kernel.modules_disabled=1
        - ipvsadm -A -t 10.96.0.1:443 -s wlc && ipvsadm -A -t 10.96.0.2:443 -s sh
        - grep '^br_netfilter ' /proc/modules && grep -x 1 /proc/sys/net/bridge/bridge-nf-call-iptables
