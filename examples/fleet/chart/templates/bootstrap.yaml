{{- define "fleet.config" -}}
storage:
  files:
  {{- range $name, $images := .extensions }}
  {{- range $images }}
  - path: {{ printf "/opt/extensions/%s/%s" $name .file | quote }}
    mode: 0644
    contents:
      remote:
        url: {{ .url | quote }}
        verification:
          hash: {function: sha512, sum: {{ .sha512 | quote }}}
  {{- end }}
  {{- end }}
  links:
  {{- range $name, $images := .extensions }}
  {{- if ne (len $images) 1 }}
  {{- fail "a hash fits one architecture: give each pool its `architecture`" }}
  {{- end }}
  {{- range $images }}
  - path: /etc/extensions/{{ $name }}.raw
    overwrite: true
    target: {{ printf "/opt/extensions/%s/%s" $name .file | quote }}
  {{- range .replaces }}
  - path: /etc/extensions/{{ . }}.raw
    overwrite: true
    target: /dev/null
  {{- end }}
  {{- end }}
  {{- end }}
{{- end }}

{{- range $name, $pool := required "give --values the output of `sysextctl render values`" .Values.pools }}
{{- if eq $pool.role "worker" }}
{{- $config := include "fleet.config" $pool }}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  # Other images give another name, so the machines that refer to it roll.
  name: {{ $.Release.Name }}-{{ $name }}-{{ sha256sum $config | trunc 8 }}
spec:
  template:
    spec:
      format: ignition
      ignition:
        containerLinuxConfig:
          additionalConfig: |
            {{- $config | nindent 12 }}
{{- end }}
{{- end }}
