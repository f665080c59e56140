variant: flatcar
version: 1.0.0
storage:
  files:
    - path: /etc/motd.d/fleet.conf
      mode: 0644
      contents:
        inline: |
          This node belongs to the example fleet.
