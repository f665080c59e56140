variant: flatcar
version: 1.0.0
storage:
  files:
    - path: /etc/modprobe.d/no-nouveau.conf
      mode: 0644
      contents:
        inline: |
          blacklist nouveau
