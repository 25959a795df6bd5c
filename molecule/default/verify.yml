---
- name: Verify with the host's own tools
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: The tools came from apt, and the values are live and stored
      ansible.builtin.raw: "{{ item }}"
      changed_when: false
      loop:
        - "! command -v python3"
        - dpkg-query --show --showformat='${Status}' nftables | grep -x 'install ok installed' && nft list ruleset
        - "! command -v ipvsadm"
        - test "$(sysctl -n net.ipv4.ip_forward)" = 1
        - test "$(sysctl -n net.ipv4.ip_local_reserved_ports)" = 31000-31999
        - sysctl -w net.ipv4.ip_forward=0 && /usr/lib/systemd/systemd-sysctl --prefix=/net/ipv4 && grep -x 1 /proc/sys/net/ipv4/ip_forward

    - name: Only flannel gets the bridge sysctls
      ansible.builtin.raw: cat /etc/sysctl.d/zz-kube_netprep.conf
      register: stored
      changed_when: false
      failed_when: ('bridge-nf-call-iptables' in stored.stdout) != (inventory_hostname == 'flannel')
