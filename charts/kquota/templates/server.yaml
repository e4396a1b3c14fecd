{{- $name := dict "app.kubernetes.io/name" "kquota" }}
{{- $webhookPort := .Values.webhookPort | default 8443 | int }}
{{- $opsPort := .Values.opsPort | default 8080 | int }}
{{- if eq $webhookPort $opsPort }}
{{- fail "webhookPort and opsPort must differ" }}
{{- end }}
{{- if and .Values.hostNetwork (has 10250 (list $webhookPort $opsPort)) }}
{{- fail "with hostNetwork, port 10250 is the kubelet's; choose another" }}
{{- end }}
{{- if contains ":" (base .Values.image.repository) }}
{{- fail "image.repository must have no tag; set image.tag or image.digest" }}
{{- end }}
{{- $priorityClass := .Values.priorityClassName | default "system-cluster-critical" }}
{{- if hasPrefix "system-" $priorityClass }}
# GKE admits a pod of a system PriorityClass outside kube-system only under a quota for that class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: kquota-critical-pods
  namespace: {{ .Release.Namespace | quote }}
  {{ include "kquota.labels" . }}
spec:
  hard: {pods: "100"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ quote $priorityClass }}]}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kquota
  namespace: {{ .Release.Namespace | quote }}
  {{ include "kquota.labels" . }}
  {{ include "kquota.union" (list "annotations" .Values.deploymentAnnotations) }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if and .Values.hostNetwork (gt (int .Values.replicas) 1) }}
    # A further pod would need a further node, since a node has each port once.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: kquota}
  template:
    metadata:
      {{ include "kquota.union" (list "labels" $name .Values.podLabels .Values.commonLabels) }}
      {{ include "kquota.union" (list "annotations" .Values.podAnnotations) }}
    spec:
      serviceAccountName: kquota
      priorityClassName: {{ quote $priorityClass }}
      enableServiceLinks: false
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "hostNetwork" }}
      {{- with $value }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      # The image names a user. OpenShift gives each namespace its own, and refuses a pod that asks for another.
      {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{ mergeOverwrite $restricted (.Values.podSecurityContext | default dict) | toJson }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints: {{ toJson . }}
      {{- else }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/name: kquota}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: kquota}
      {{- end }}
      containers:
        - name: kquota
          {{- if .Values.image.digest }}
          image: "{{ .Values.image.repository }}@{{ .Values.image.digest }}"
          {{- else }}
          image: "{{ .Values.image.repository }}:{{ include "kquota.text" (.Values.image.tag | default .Chart.AppVersion) }}"
          {{- end }}
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          {{- with .Values.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            - --log-format=json
            - --shutdown-delay=10s
            {{- if .Values.warnWorkloads }}
            - --warn-workloads
            {{- end }}
            {{- if ne (toString .Values.wakeWorkloads) "false" }}
            - --wake-workloads
            {{- end }}
            {{- if ne $webhookPort 8443 }}
            - --listen=[::]:{{ $webhookPort }}
            {{- end }}
            {{- if ne $opsPort 8080 }}
            - --ops-listen=[::]:{{ $opsPort }}
            {{- end }}
            {{- if .Values.namespaceMetrics }}
            - --namespace-metrics
            {{- end }}
            {{- if .Values.insecureMetrics }}
            - --insecure-metrics
            {{- end }}
            {{- range .Values.exemptNamespaces }}
            - {{ printf "--exempt-namespace=%s" (include "kquota.text" .) | quote }}
            {{- end }}
            {{- if .Values.resourceQuotas }}
            - --resource-quotas
            {{- end }}
            {{- if .Values.tls.secretName }}
            - --tls-cert-file=/tls/tls.crt
            - --tls-key-file=/tls/tls.key
            {{- end }}
            {{- if .Values.tls.clientCAConfigMap }}
            - --client-ca=/tls/client-ca.crt
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ $webhookPort }}}
            - {name: ops, containerPort: {{ $opsPort }}}
          livenessProbe:
            httpGet: {path: /healthz, port: ops}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 2
          resources: {{ toJson .Values.resources }}
          {{- $confined := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
          securityContext: {{ mergeOverwrite $confined (.Values.securityContext | default dict) | toJson }}
      {{- if or .Values.tls.secretName .Values.tls.clientCAConfigMap }}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          projected:
            sources:
              {{- with .Values.tls.secretName }}
              - secret: {name: {{ quote . }}}
              {{- end }}
              {{- with .Values.tls.clientCAConfigMap }}
              - configMap:
                  name: {{ quote . }}
                  items: [{key: ca.crt, path: client-ca.crt}]
              {{- end }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: kquota
  namespace: {{ .Release.Namespace | quote }}
  {{ include "kquota.union" (list "labels" $name .Values.commonLabels) }}
  {{ include "kquota.union" (list "annotations" .Values.serviceAnnotations) }}
spec:
  selector: {app.kubernetes.io/name: kquota}
  ports:
    - {name: webhook, port: 8443, targetPort: webhook}
    - {name: ops, port: 8080, targetPort: ops}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kquota
  namespace: {{ .Release.Namespace | quote }}
  {{ include "kquota.labels" . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: kquota}
