apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: kquota
value: 1000000000
description: For kquota's own pods. While none runs, nothing that a Deny quota limits can be created.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kquota
  namespace: {{ .Release.Namespace | quote }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: kquota}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kquota}
    spec:
      serviceAccountName: kquota
      priorityClassName: kquota
      enableServiceLinks: false
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with $value }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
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
      containers:
        - name: kquota
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            - --log-format=json
            - --shutdown-delay=10s
            {{- if .Values.warnWorkloads }}
            - --warn-workloads
            {{- end }}
            {{- range .Values.exemptNamespaces }}
            - {{ printf "--exempt-namespace=%s" (toString .) | quote }}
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
            - {name: webhook, containerPort: 8443}
            - {name: ops, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: ops}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 2
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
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
  labels: {app.kubernetes.io/name: kquota}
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
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: kquota}
