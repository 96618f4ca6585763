{{/*
Init containers that copy the files of models.image to the volume `models`. An image volume would
need no copy, but `restricted` forbids it before Kubernetes 1.33, and it needs a feature gate and a
recent runtime. The image may hold nothing but models, so Runnel's lends it sh, cp and their libraries.
*/}}
{{- define "runnel.copyModelImage" -}}
- name: lend-tools
  image: {{ include "runnel.image" . | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  workingDir: /.tools
  command:
    - /bin/sh
    - -ec
    - |
      cp -L /bin/sh /bin/cp .
      ldd ./sh ./cp | grep -o '[[:space:]]/[^ ]*' | sort -u | xargs cp -L -t .
      mv ld-linux* loader
  volumeMounts:
    - { name: tools, mountPath: /.tools }
  resources:
    {{- toYaml .Values.resources | nindent 4 }}
  securityContext:
    {{- include "runnel.containerSecurity" . | nindent 4 }}
- name: copy-models
  image: {{ .Values.models.image | quote }}
  command:
    - /.tools/loader
    - --library-path
    - /.tools
    - /.tools/sh
    - -ec
    - |
      for entry in /*; do
        case $entry in
          /dev | /etc | /proc | /root | /run | /sys | /var) ;; # The system's, not models.
          *) /.tools/loader --library-path /.tools /.tools/cp -R --no-preserve=mode "$entry" /.models ;;
        esac
      done
  volumeMounts:
    - { name: tools, mountPath: /.tools, readOnly: true }
    - { name: models, mountPath: /.models }
  resources:
    {{- toYaml .Values.resources | nindent 4 }}
  securityContext:
    {{- include "runnel.containerSecurity" . | nindent 4 }}
{{- end }}
