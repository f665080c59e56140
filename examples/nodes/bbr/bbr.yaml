variant: flatcar
version: 1.0.0
storage:
  files:
    - path: /etc/modules-load.d/bbr.conf
      mode: 0644
      contents:
        inline: |
          tcp_bbr
    - path: /etc/sysctl.d/60-bbr.conf
      mode: 0644
      contents:
        inline: |
          net.core.default_qdisc = fq
          net.ipv4.tcp_congestion_control = bbr
