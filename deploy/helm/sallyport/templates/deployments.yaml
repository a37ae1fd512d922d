{{- range $name, $own := .Values.services }}
{{- $service := mergeOverwrite (deepCopy $.Values.defaults) $own }}
{{- $labels := include "sallyport.labels" (list $ $name) }}
{{- $gateway := eq $name "gateway" }}
{{- $proxy := eq $name "proxy" }}
{{- $tls := and $gateway $.Values.tlsSecret }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  {{- if not $service.autoscaling.enabled }}
  replicas: {{ $service.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      nodeSelector: {{ toJson $service.nodeSelector }}
      tolerations: {{ toJson $service.tolerations }}
      {{- if $proxy }}
      # Kubernetes unmasks /proc only for a pod in a user namespace.
      hostUsers: false
      {{- end }}
      securityContext: {{- include "sallyport.user" . | nindent 8 }}
      containers:
        - name: {{ $name }}
          image: {{ $service.image | default $.Values.image | quote }}
          {{- if not (or $gateway $proxy) }}
          # A pool's size is a part of the URL, which is in a Secret that the chart cannot read.
          command:
            - sh
            - -ec
            - |
              pool=pool_max_conns={{ int $service.postgresConnections }}
              case $SALLYPORT_POSTGRES_URL in
                '' | *pool_max_conns*) ;;
                postgres*://*\?*) SALLYPORT_POSTGRES_URL="$SALLYPORT_POSTGRES_URL&$pool" ;;
                postgres*://*) SALLYPORT_POSTGRES_URL="$SALLYPORT_POSTGRES_URL?$pool" ;;
                *) SALLYPORT_POSTGRES_URL="$pool $SALLYPORT_POSTGRES_URL" ;;
              esac
              exec sallyport "$@"
            - sallyport
          {{- end }}
          args:
            - serve
            - {{ $name }}
            - --credentials=/credentials
            - --monitor=:7422
            {{- if $gateway }}
            - --listen=:7420
            - --replica-listen=:7421
            - --advertise=$(POD_IP):7421
            - {{ print "--public-url=" $.Values.publicURL | quote }}
            {{- range $peer, $_ := omit $.Values.services "gateway" }}
            - --peer={{ $peer }}={{ $.Release.Name }}-{{ $peer }}:7421
            {{- end }}
            {{- else }}
            - --listen=:7421
            {{- end }}
            {{- if $tls }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- end }}
            {{- if $proxy }}
            - --homes=/volume/homes
            {{- end }}
            {{- range $service.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: {{ $.Values.otlpEndpoint | quote }}
            {{- if $gateway }}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- else if not $proxy }}
            - name: SALLYPORT_POSTGRES_URL
              valueFrom: {secretKeyRef: {name: {{ $.Release.Name }}-stores, key: postgres}}
            {{- end }}
            {{- if has $name (list "gateway" "mock" "workflow") }}
            - name: SALLYPORT_REDIS_URL
              valueFrom: {secretKeyRef: {name: {{ $.Release.Name }}-stores, key: redis}}
            {{- end }}
            {{- range $service.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            {{- if $gateway }}
            - {name: public, containerPort: 7420}
            {{- end }}
            - {name: service, containerPort: 7421}
            - {name: monitor, containerPort: 7422}
          startupProbe: {httpGet: {path: /healthz, port: monitor}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: monitor}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: monitor}, periodSeconds: 5, timeoutSeconds: 3}
          # It serves on until its address has left the Service.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          resources: {{ toJson $service.resources }}
          securityContext:
            {{- include "sallyport.unprivileged" . | nindent 12 }}
            {{- if $proxy }}
            # bubblewrap makes user namespaces and mounts a new /proc. It needs no capability.
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
            procMount: Unmasked
            {{- else }}
            seccompProfile: {type: RuntimeDefault}
            {{- end }}
          volumeMounts:
            - {name: credentials, mountPath: /credentials, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $tls }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- if $proxy }}
            - {name: homes, mountPath: /volume}
            # uv does not run without a cache. The rest of the home stays the image's, with any settings for registries.
            - {name: cache, mountPath: /home/sallyport/.cache}
            {{- end }}
      volumes:
        - name: credentials
          secret: {secretName: {{ $.Release.Name }}-{{ $name }}, defaultMode: 288} # 0440
        - {name: tmp, emptyDir: {}}
        {{- if $tls }}
        - name: tls
          secret: {secretName: {{ quote $tls }}, defaultMode: 288}
        {{- end }}
        {{- if $proxy }}
        - {name: cache, emptyDir: {}}
        {{- end }}
        {{- if and $proxy $.Values.homesClaim }}
        - {name: homes, persistentVolumeClaim: {claimName: {{ quote $.Values.homesClaim }}}}
        {{- else if $proxy }}
        - {name: homes, emptyDir: {}}
        {{- end }}
{{- if $service.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $.Release.Name }}-{{ $name }}}
  minReplicas: {{ $service.replicas }}
  maxReplicas: {{ $service.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ $service.autoscaling.cpuPercent }}}}
{{- end }}
{{- end }}
