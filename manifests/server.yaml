# GKE admits a pod of a system PriorityClass outside kube-system only under a quota for that class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: kquota-critical-pods
  namespace: kquota-system
spec:
  hard: {pods: "100"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kquota
  namespace: kquota-system
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: kquota}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kquota}
    spec:
      serviceAccountName: kquota
      # A class of kquota's own would be open to every tenant, who could preempt other teams' pods with it.
      priorityClassName: system-cluster-critical
      enableServiceLinks: false
      # The image names a user. OpenShift gives each namespace its own, and refuses a pod that asks for another.
      securityContext:
        runAsNonRoot: true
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
          image: kquota:0.1.0
          args:
            - serve
            - --namespace=kquota-system
            - --log-format=json
            - --shutdown-delay=10s
            - --warn-workloads
            - --wake-workloads
          ports:
            - {name: webhook, containerPort: 8443}
            - {name: ops, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: ops}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: kquota
  namespace: kquota-system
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
  namespace: kquota-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: kquota}
