apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterquotas.kquota.dev
spec:
  group: kquota.dev
  names:
    kind: ClusterQuota
    plural: clusterquotas
    shortNames:
    - cquota
    singular: clusterquota
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.enforcement
      name: Enforcement
      type: string
    - jsonPath: .status.namespaceCount
      name: Namespaces
      type: integer
    - jsonPath: .status.fullest
      name: Fullest
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Exceeded')].status
      name: Exceeded
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A resource quota for all the namespaces that it selects.
        properties:
          spec:
            description: One set of limits for all the namespaces that the selector matches, taken together.
            properties:
              enforcement:
                default: Deny
                description: |-
                  What happens to a request that does not fit: Deny refuses it, Warn admits it with a warning to the client,
                  and Audit admits it with an audit annotation.
                enum:
                - Deny
                - Warn
                - Audit
                type: string
              failurePolicy:
                default: Fail
                description: |-
                  What happens to requests under a Deny quota while kquota is down: Fail refuses them, and Ignore admits them,
                  which can take the quota past its limits. Warn and Audit always admit them.
                enum:
                - Fail
                - Ignore
                type: string
              hard:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                  x-kubernetes-int-or-string: true
                description: The limit for each resource, under the names that ResourceQuota uses, or as meter/NAME for a Meter.
                maxProperties: 256
                type: object
              namespaceSelector:
                description: The namespaces that the quota covers. The empty selector matches every namespace.
                properties:
                  matchExpressions:
                    description: Expressions that must all hold.
                    items:
                      properties:
                        key:
                          description: The label to test.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: The test.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 1000
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that must all be present with these values.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: every key must be a label name
                      rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                type: object
                x-kubernetes-map-type: atomic
              nodePool:
                description: Counts only the pods that are on these nodes, or could land there.
                nullable: true
                properties:
                  nodeLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: The labels that make a node one of the pool. It must have them all.
                    maxProperties: 16
                    minProperties: 1
                    type: object
                    x-kubernetes-validations:
                    - message: every key must be a label name
                      rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                  nodeTaints:
                    description: Taints that every node of the pool has. A pod that does not tolerate them is not charged before it has a node.
                    items:
                      properties:
                        effect:
                          description: The taint's effect. PreferNoSchedule keeps no pod out.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: The taint's key.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        value:
                          description: The taint's value. Without it, a toleration of any value counts.
                          maxLength: 63
                          nullable: true
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                          type: string
                      required:
                      - effect
                      - key
                      type: object
                    maxItems: 16
                    type: array
                  unpinned:
                    default: Charge
                    description: |-
                      For a pod that could land both in the pool and outside it: Charge counts it until it is bound elsewhere, and
                      Deny refuses it.
                    enum:
                    - Charge
                    - Deny
                    type: string
                required:
                - nodeLabels
                type: object
              objectSelector:
                description: Counts only objects with matching labels. Authors control their labels, so use it inside a wider quota.
                properties:
                  matchExpressions:
                    description: Expressions that must all hold.
                    items:
                      properties:
                        key:
                          description: The label to test.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: The test.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 1000
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that must all be present with these values.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: every key must be a label name
                      rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                type: object
                x-kubernetes-map-type: atomic
              scopeSelector:
                description: Counts only objects that match all of these scope expressions, as in ResourceQuota.
                properties:
                  matchExpressions:
                    description: Expressions that must all hold.
                    items:
                      properties:
                        operator:
                          description: The test.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        scopeName:
                          description: The scope to test.
                          enum:
                          - Terminating
                          - NotTerminating
                          - BestEffort
                          - NotBestEffort
                          - PriorityClass
                          - CrossNamespacePodAffinity
                          - VolumeAttributesClass
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 1000
                          type: array
                      required:
                      - operator
                      - scopeName
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                    x-kubernetes-validations:
                    - message: only PriorityClass and VolumeAttributesClass take an operator other than Exists
                      rule: self.all(e, e.operator == 'Exists' || e.scopeName in ['PriorityClass', 'VolumeAttributesClass'])
                    - message: conflicting scopes
                      rule: '!(self.exists(e, e.scopeName == ''Terminating'') && self.exists(e, e.scopeName == ''NotTerminating'')) && !(self.exists(e, e.scopeName == ''BestEffort'') && self.exists(e, e.scopeName == ''NotBestEffort''))'
                type: object
              scopes:
                description: Counts only objects that match all of these scopes, as in ResourceQuota.
                items:
                  enum:
                  - Terminating
                  - NotTerminating
                  - BestEffort
                  - NotBestEffort
                  - PriorityClass
                  - CrossNamespacePodAffinity
                  - VolumeAttributesClass
                  type: string
                maxItems: 16
                type: array
                x-kubernetes-validations:
                - message: conflicting scopes
                  rule: '!(''Terminating'' in self && ''NotTerminating'' in self) && !(''BestEffort'' in self && ''NotBestEffort'' in self)'
              shares:
                description: Divides the quota among members. Each may have a floor and a cap, and any may use what is nobody's floor.
                nullable: true
                properties:
                  by:
                    default: kubernetes.io/metadata.name
                    description: The namespace label whose values are the members. The namespaces without it are one more member.
                    maxLength: 317
                    pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    type: string
                  default:
                    description: For each member that is not named under members.
                    nullable: true
                    properties:
                      hard:
                        additionalProperties:
                          maxLength: 64
                          minimum: 0.0
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-int-or-string: true
                        description: The cap of each such member. It may name resources that spec.hard does not.
                        maxProperties: 256
                        type: object
                    type: object
                  members:
                    additionalProperties:
                      properties:
                        floor:
                          additionalProperties:
                            maxLength: 64
                            minimum: 0.0
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            x-kubernetes-int-or-string: true
                          description: Room that is kept for this member, and that no other may use.
                          maxProperties: 64
                          type: object
                        hard:
                          additionalProperties:
                            maxLength: 64
                            minimum: 0.0
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            x-kubernetes-int-or-string: true
                          description: The member's cap. It may name resources that spec.hard does not.
                          maxProperties: 256
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: a floor may not be above its member's cap
                        rule: '!has(self.floor) || !has(self.hard) || self.floor.all(r, [r, r.startsWith(''requests.'') ? r.substring(9) : r.startsWith(''count/'') ? r.substring(6) : r in ["configmaps", "persistentvolumeclaims", "replicationcontrollers", "resourcequotas", "secrets", "services"] ? ''count/'' + r : ''requests.'' + r].all(name, !(name in self.hard) || [self.floor[r]].all(floor, [self.hard[name]].all(cap, !quantity(string(floor)).isGreaterThan(quantity(string(cap)))))))'
                    description: By the value of the label. A member that is named here does not get the default cap.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-validations:
                    - message: a member's name must be a label value, or (none)
                      rule: self.all(m, m == '(none)' || m.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'))
                type: object
              surge:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                  x-kubernetes-int-or-string: true
                description: How far the pods that replace a workload's pods may take usage past hard, and past a member's cap, while the old ones still run.
                maxProperties: 256
                type: object
              warnAt:
                description: Warns the client whose request takes usage above this percentage of a limit.
                format: int32
                maximum: 100.0
                minimum: 1.0
                nullable: true
                type: integer
            required:
            - hard
            - namespaceSelector
            type: object
            x-kubernetes-validations:
            - fieldPath: .hard
              message: unsupported scope applied to resource
              rule: '!(has(self.scopes) && self.scopes.exists(s, s in ["Terminating", "NotTerminating", "BestEffort", "NotBestEffort", "PriorityClass", "CrossNamespacePodAffinity"]) || has(self.scopeSelector) && has(self.scopeSelector.matchExpressions) && self.scopeSelector.matchExpressions.exists(e, e.scopeName in ["Terminating", "NotTerminating", "BestEffort", "NotBestEffort", "PriorityClass", "CrossNamespacePodAffinity"])) || !["services", "services.loadbalancers", "services.nodeports", "configmaps", "secrets", "replicationcontrollers", "resourcequotas", "persistentvolumeclaims", "requests.storage"].exists(name, name in self.hard)'
            - fieldPath: .hard
              message: unsupported scope applied to resource
              rule: '!(has(self.scopes) && self.scopes.exists(s, s in ["BestEffort"]) || has(self.scopeSelector) && has(self.scopeSelector.matchExpressions) && self.scopeSelector.matchExpressions.exists(e, e.scopeName in ["BestEffort"])) || !["cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"].exists(name, name in self.hard)'
            - fieldPath: .hard
              message: unsupported scope applied to resource
              rule: '!(has(self.scopes) && self.scopes.exists(s, s in ["VolumeAttributesClass"]) || has(self.scopeSelector) && has(self.scopeSelector.matchExpressions) && self.scopeSelector.matchExpressions.exists(e, e.scopeName in ["VolumeAttributesClass"])) || !["services", "services.loadbalancers", "services.nodeports", "configmaps", "secrets", "replicationcontrollers", "resourcequotas", "pods", "cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"].exists(name, name in self.hard)'
            - fieldPath: .shares.members
              message: a floor needs a limit on its resource in spec.hard
              rule: '!has(self.shares) || !has(self.shares.members) || self.shares.members.all(m, !has(self.shares.members[m].floor) || self.shares.members[m].floor.all(r, r in self.hard))'
            - fieldPath: .shares.members
              message: the floors may not sum to more than spec.hard
              rule: '!has(self.shares) || !has(self.shares.members) || [self.shares.members.map(m, has(self.shares.members[m].floor), self.shares.members[m].floor)].all(floors, self.hard.all(r, floors.map(floor, r in floor, floor[r]).map(amount, quantity(string(amount)).asApproximateFloat()).sum() <= [self.hard[r]].map(amount, quantity(string(amount)).asApproximateFloat())[0] * 1.0000000000002))'
          status:
            default:
              observedGeneration: -1
            description: The usage of a quota as last counted. Admission reads no usage from it.
            nullable: true
            properties:
              baselines:
                description: 'For a replica of kquota that starts: the room that belongs to each workload that is replacing pods.'
                items:
                  description: What a workload's pods were charged before they began to go.
                  properties:
                    amount:
                      additionalProperties:
                        type: string
                      description: The baseline.
                      type: object
                    keptUntil:
                      description: When the last of its kept room lapses.
                      format: date-time
                      nullable: true
                      type: string
                    namespace:
                      description: The workload's namespace.
                      type: string
                    observed:
                      default:
                        desired: 0
                        live:
                          amount: {}
                          count: 0
                      description: The state of the workload that this baseline is for.
                      properties:
                        desired:
                          description: How many pods it asked for.
                          format: int64
                          minimum: 0.0
                          type: integer
                        live:
                          description: Its pods that had neither ended nor begun to be deleted.
                          properties:
                            amount:
                              additionalProperties:
                                type: string
                              description: What they are charged together.
                              type: object
                            count:
                              description: How many pods there are.
                              format: int64
                              minimum: 0.0
                              type: integer
                          required:
                          - amount
                          - count
                          type: object
                      required:
                      - desired
                      - live
                      type: object
                    pod:
                      additionalProperties:
                        type: string
                      description: What the largest of its missing pods was charged.
                      type: object
                    workload:
                      description: Its kind and name, such as Deployment/web.
                      type: string
                  required:
                  - amount
                  - namespace
                  - workload
                  type: object
                type: array
              conditions:
                description: 'Ready: every resource is counted and enforced. Exceeded: usage is above a limit or a cap. FloorsKept: every member can reach its floor.'
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              exemptNamespaces:
                description: The cluster's namespaces in which kquota refuses nothing. Those that the selector matches are still counted.
                items:
                  type: string
                type: array
              floorsRevision:
                description: It changes whenever grants change a floor, or leave less room for the floors.
                nullable: true
                type: string
              fullest:
                description: The resource nearest to its limit, as text.
                nullable: true
                type: string
              granted:
                additionalProperties:
                  type: string
                description: The part of hard that grants add.
                type: object
              grants:
                description: The record of the quota's valid grants. Admission goes by this, and not by the QuotaGrants.
                items:
                  description: One grant in a quota's record.
                  properties:
                    excess:
                      additionalProperties:
                        type: string
                      description: 'Once it has drained for a minute: how much of its hard the floors still need. That never rises.'
                      nullable: true
                      type: object
                    generation:
                      description: The generation of the QuotaGrant that this is from.
                      format: int64
                      type: integer
                    hard:
                      additionalProperties:
                        type: string
                      description: What it adds to the quota's hard.
                      type: object
                    member:
                      description: What it adds for one member.
                      nullable: true
                      properties:
                        floor:
                          additionalProperties:
                            type: string
                          description: What is added to its floor.
                          type: object
                        hard:
                          additionalProperties:
                            type: string
                          description: What is added to its cap.
                          type: object
                        name:
                          description: The member.
                          type: string
                      required:
                      - name
                      type: object
                    name:
                      description: The name of the QuotaGrant.
                      type: string
                    notAfter:
                      description: When it ends.
                      format: date-time
                      type: string
                    notBefore:
                      description: When it begins.
                      format: date-time
                      nullable: true
                      type: string
                    phase:
                      description: Pending, Active or Draining. For a minute after that it is listed as Ended.
                      enum:
                      - Pending
                      - Active
                      - Draining
                      - Ended
                      - Invalid
                      type: string
                    since:
                      description: When that phase began.
                      format: date-time
                      type: string
                    uid:
                      description: The UID of the QuotaGrant.
                      type: string
                  required:
                  - generation
                  - name
                  - notAfter
                  - phase
                  - since
                  - uid
                  type: object
                type: array
              grantsRevision:
                description: It changes whenever grants does.
                nullable: true
                type: string
              hard:
                additionalProperties:
                  type: string
                description: The limits that were in force, with what grants add.
                type: object
              idleFloors:
                additionalProperties:
                  type: string
                description: The sum of what members leave unused of their floors.
                type: object
              kept:
                additionalProperties:
                  type: string
                description: The room that is kept for pods that are being replaced. It is not part of used.
                type: object
              memberCount:
                description: How many members it has, if it has shares.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              members:
                description: 'As many of them as fit in 256 KiB: those with a floor, and then those that use the largest part of any limit.'
                items:
                  description: One member's part of a ClusterQuota.
                  properties:
                    available:
                      additionalProperties:
                        type: string
                      description: What it could still take, after its cap, kept room and other members' floors.
                      type: object
                    floor:
                      additionalProperties:
                        type: string
                      description: The room that is kept for it, with what grants add.
                      type: object
                    hard:
                      additionalProperties:
                        type: string
                      description: Its cap, with what grants add.
                      type: object
                    name:
                      description: Its value of the label, or (none) for the namespaces without it.
                      type: string
                    used:
                      additionalProperties:
                        type: string
                      description: What its namespaces use.
                      type: object
                  required:
                  - name
                  type: object
                type: array
              meters:
                description: The record of the Meters that the quota limits. Admission goes by this, and not by the Meters. An entry stays in force if its Meter is deleted.
                items:
                  description: The terms of one Meter, as they are in force for one quota.
                  properties:
                    created:
                      description: When the Meter was created. Of two new ones that read a kind at different versions, the older is counted.
                      format: date-time
                      nullable: true
                      type: string
                    generation:
                      description: The generation of the Meter that has this spec.
                      format: int64
                      type: integer
                    name:
                      description: The Meter's name.
                      type: string
                    spec:
                      description: The Meter's spec.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    uid:
                      description: The Meter's metadata.uid.
                      type: string
                    wasCounted:
                      description: Whether the quota has ever counted this Meter. If it has, and no longer can, the requests that the Meter charges are refused.
                      type: boolean
                  required:
                  - generation
                  - name
                  - spec
                  - uid
                  type: object
                type: array
              metersRevision:
                description: It changes whenever the terms in meters do.
                nullable: true
                type: string
              namespaceCount:
                description: How many namespaces the selector matches.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              namespaces:
                description: 'The namespaces that use the largest part of any limit, largest first: at most 100, in at most 128 KiB.'
                items:
                  description: One namespace's part of a ClusterQuota.
                  properties:
                    name:
                      description: The namespace.
                      type: string
                    used:
                      additionalProperties:
                        type: string
                      description: What its objects use.
                      type: object
                  required:
                  - name
                  - used
                  type: object
                type: array
              nodePool:
                description: If the quota has a node pool, how much of used is on its nodes.
                nullable: true
                properties:
                  bound:
                    additionalProperties:
                      type: string
                    default: {}
                    description: What is on those nodes.
                    type: object
                  mayLand:
                    additionalProperties:
                      type: string
                    default: {}
                    description: What is on no known node yet, and could land on one of them.
                    type: object
                  nodeCount:
                    default: 0
                    description: How many nodes have the pool's labels.
                    format: int32
                    minimum: 0.0
                    type: integer
                type: object
              observedGeneration:
                description: The generation of the spec that this describes. It is -1 until kquota has seen the quota.
                format: int64
                nullable: true
                type: integer
              surging:
                description: 'The workloads whose rollouts are using the surge, the longest first: at most 100.'
                items:
                  description: A workload that uses some room, or waits for it.
                  properties:
                    amount:
                      additionalProperties:
                        type: string
                      description: The room.
                      type: object
                    member:
                      description: The member that its namespace belongs to, if the quota has shares.
                      nullable: true
                      type: string
                    namespace:
                      description: The workload's namespace.
                      type: string
                    since:
                      description: When that began.
                      format: date-time
                      type: string
                    workload:
                      description: Its kind and name, such as Deployment/web.
                      type: string
                  required:
                  - amount
                  - namespace
                  - since
                  - workload
                  type: object
                type: array
              used:
                additionalProperties:
                  type: string
                description: The usage. A resource that is not being counted and enforced is absent, never zero; Ready says why.
                type: object
              waiting:
                description: 'The workloads whose pods this quota has no room for, the longest waiting first: at most 100. It needs --wake-workloads.'
                items:
                  description: A workload that uses some room, or waits for it.
                  properties:
                    amount:
                      additionalProperties:
                        type: string
                      description: The room.
                      type: object
                    member:
                      description: The member that its namespace belongs to, if the quota has shares.
                      nullable: true
                      type: string
                    namespace:
                      description: The workload's namespace.
                      type: string
                    since:
                      description: When that began.
                      format: date-time
                      type: string
                    workload:
                      description: Its kind and name, such as Deployment/web.
                      type: string
                  required:
                  - amount
                  - namespace
                  - since
                  - workload
                  type: object
                type: array
              watchedKinds:
                description: The kinds that kquota has been able to watch for this quota. If it loses the right to watch one of these, requests that depend on it are refused. Any other kind is not limited yet.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: ClusterQuota
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: quotaledgers.kquota.dev
spec:
  group: kquota.dev
  names:
    kind: QuotaLedger
    plural: quotaledgers
    singular: quotaledger
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.annotations.kquota\.dev/quota
      name: Quota
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The room that kquota's replicas hold in one quota, named by the quota's UID. Do not edit or delete it.
        properties:
          spec:
            description: The room that kquota's replicas hold in one quota. Only kquota writes it; deleting it can let the quota overrun.
            properties:
              allotments:
                additionalProperties:
                  description: Which members one replica's hold is for.
                  properties:
                    floorsRevision:
                      description: The status.floorsRevision of the quota that the replica had.
                      nullable: true
                      type: string
                    generation:
                      description: The generation of the quota that the replica had.
                      format: int64
                      type: integer
                    members:
                      additionalProperties:
                        additionalProperties:
                          type: string
                        type: object
                      description: The hold's amount.
                      type: object
                    namespacesVersion:
                      description: How far the replica's watch of namespaces had got.
                      type: string
                    overdue:
                      additionalProperties:
                        additionalProperties:
                          type: string
                        type: object
                      description: The part of it that is overdue.
                      type: object
                    tested:
                      description: Whether all the room was gained under the floors and the members that the quota had then.
                      type: boolean
                    wanting:
                      description: The member whose request the hold's want stands for.
                      nullable: true
                      type: string
                  required:
                  - generation
                  - members
                  - namespacesVersion
                  - tested
                  type: object
                description: In a quota with shares, which members each replica's hold is for. A hold without an entry counts for any member.
                type: object
              holds:
                additionalProperties:
                  description: Room that one replica may hand out, or has handed out and not yet seen stored.
                  properties:
                    amount:
                      additionalProperties:
                        type: string
                      default: {}
                      description: The room.
                      type: object
                    names:
                      additionalProperties:
                        additionalProperties:
                          type: string
                        type: object
                      description: More room, by namespace/name. kquota adds it to amount when it reads a ledger, and never writes it.
                      type: object
                    serial:
                      description: Changes with every write by the replica, which shows that it is alive.
                      format: int64
                      minimum: 0.0
                      type: integer
                    wants:
                      description: What the replica's oldest blocked request is waiting for.
                      nullable: true
                      properties:
                        amount:
                          additionalProperties:
                            type: string
                          description: The room that the request needs.
                          type: object
                        turn:
                          description: Wants are served in this order.
                          format: int64
                          minimum: 0.0
                          type: integer
                      required:
                      - amount
                      - turn
                      type: object
                  required:
                  - serial
                  type: object
                default: {}
                description: The hold of each replica.
                type: object
              inTree:
                additionalProperties:
                  additionalProperties:
                    additionalProperties:
                      type: string
                    type: object
                  type: object
                description: For each replica, what the objects that it has just admitted will take of ResourceQuotas, by namespace/name.
                type: object
              keptOut:
                description: Rises when overdue room keeps out a workload that holds none of it.
                format: int64
                minimum: 0.0
                nullable: true
                type: integer
              overdue:
                additionalProperties:
                  description: One replica's reservations for objects that should have been stored by now.
                  properties:
                    amount:
                      additionalProperties:
                        type: string
                      description: The room of those reservations.
                      type: object
                    holders:
                      description: The workloads that hold the most of it.
                      items:
                        description: A workload whose admitted objects have not appeared.
                        properties:
                          amount:
                            additionalProperties:
                              type: string
                            description: The room that it holds.
                            type: object
                          kind:
                            description: The workload's kind.
                            type: string
                          name:
                            description: The workload's name.
                            type: string
                          namespace:
                            description: The workload's namespace.
                            type: string
                          revision:
                            description: Changes with the workload's template. An object that has no controller has none.
                            nullable: true
                            type: string
                          seconds:
                            description: The age of its oldest reservation when this was written.
                            format: int64
                            minimum: 0.0
                            type: integer
                          sender:
                            description: The user who sent the creates. It is absent for Kubernetes' own controllers.
                            nullable: true
                            type: string
                        required:
                        - amount
                        - kind
                        - name
                        - namespace
                        - seconds
                        type: object
                      type: array
                  required:
                  - amount
                  - holders
                  type: object
                description: For each replica, the part of its hold that is for objects which were admitted and have not appeared.
                type: object
              seen:
                additionalProperties:
                  type: string
                default: {}
                description: For each resource, the resource version that a replica's cache must have reached before the replica takes more room.
                type: object
              workloads:
                additionalProperties:
                  additionalProperties:
                    description: A number of pods, and what they are charged together.
                    properties:
                      amount:
                        additionalProperties:
                          type: string
                        description: What they are charged together.
                        type: object
                      count:
                        description: How many pods there are.
                        format: int64
                        minimum: 0.0
                        type: integer
                    required:
                    - amount
                    - count
                    type: object
                  type: object
                description: For each replica, the part of its hold that is for workloads' pods, by namespace/Kind/name.
                type: object
            type: object
        required:
        - spec
        title: QuotaLedger
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: appliedclusterquotas.kquota.dev
spec:
  group: kquota.dev
  names:
    kind: AppliedClusterQuota
    plural: appliedclusterquotas
    shortNames:
    - acquota
    singular: appliedclusterquota
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.enforcement
      name: Enforcement
      type: string
    - jsonPath: .status.member.name
      name: Member
      type: string
    - jsonPath: .status.summary
      name: Available
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.updateTime
      name: Updated
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A ClusterQuota as it applies to this namespace. kquota writes it, and undoes any edit.
        properties:
          spec:
            description: The spec of the ClusterQuota, without what concerns only other namespaces or members.
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The usage of a ClusterQuota, and what it leaves for this namespace. Admission does not read it.
            nullable: true
            properties:
              available:
                additionalProperties:
                  type: string
                description: What this namespace could still take, after caps, floors and kept room.
                type: object
              conditions:
                description: Those of the ClusterQuota.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              exempt:
                description: Whether kquota only counts this namespace, and refuses nothing in it.
                type: boolean
              granted:
                additionalProperties:
                  type: string
                description: The part of hard that grants add.
                type: object
              grants:
                description: The grants that bear on this namespace. One that is for another member has (other) for its name and its member's.
                items:
                  description: One grant in a quota's record.
                  properties:
                    excess:
                      additionalProperties:
                        type: string
                      description: 'Once it has drained for a minute: how much of its hard the floors still need. That never rises.'
                      nullable: true
                      type: object
                    generation:
                      description: The generation of the QuotaGrant that this is from.
                      format: int64
                      type: integer
                    hard:
                      additionalProperties:
                        type: string
                      description: What it adds to the quota's hard.
                      type: object
                    member:
                      description: What it adds for one member.
                      nullable: true
                      properties:
                        floor:
                          additionalProperties:
                            type: string
                          description: What is added to its floor.
                          type: object
                        hard:
                          additionalProperties:
                            type: string
                          description: What is added to its cap.
                          type: object
                        name:
                          description: The member.
                          type: string
                      required:
                      - name
                      type: object
                    name:
                      description: The name of the QuotaGrant.
                      type: string
                    notAfter:
                      description: When it ends.
                      format: date-time
                      type: string
                    notBefore:
                      description: When it begins.
                      format: date-time
                      nullable: true
                      type: string
                    phase:
                      description: Pending, Active or Draining. For a minute after that it is listed as Ended.
                      enum:
                      - Pending
                      - Active
                      - Draining
                      - Ended
                      - Invalid
                      type: string
                    since:
                      description: When that phase began.
                      format: date-time
                      type: string
                    uid:
                      description: The UID of the QuotaGrant.
                      type: string
                  required:
                  - generation
                  - name
                  - notAfter
                  - phase
                  - since
                  - uid
                  type: object
                type: array
              hard:
                additionalProperties:
                  type: string
                description: The limits of the whole quota, with what grants add.
                type: object
              kept:
                additionalProperties:
                  type: string
                description: The room that is kept for pods that are being replaced, in all its namespaces. It is not part of used.
                type: object
              keptForOthers:
                additionalProperties:
                  type: string
                description: What other members leave unused of their floors.
                type: object
              member:
                description: The member that this namespace belongs to, if the quota has shares.
                nullable: true
                properties:
                  available:
                    additionalProperties:
                      type: string
                    description: What it could still take, after its cap, kept room and other members' floors.
                    type: object
                  floor:
                    additionalProperties:
                      type: string
                    description: The room that is kept for it, with what grants add.
                    type: object
                  hard:
                    additionalProperties:
                      type: string
                    description: Its cap, with what grants add.
                    type: object
                  name:
                    description: Its value of the label, or (none) for the namespaces without it.
                    type: string
                  used:
                    additionalProperties:
                      type: string
                    description: What its namespaces use.
                    type: object
                required:
                - name
                type: object
              meters:
                description: The terms of the Meters that limit this namespace.
                items:
                  description: The terms of one Meter, as they are in force for one quota.
                  properties:
                    created:
                      description: When the Meter was created. Of two new ones that read a kind at different versions, the older is counted.
                      format: date-time
                      nullable: true
                      type: string
                    generation:
                      description: The generation of the Meter that has this spec.
                      format: int64
                      type: integer
                    name:
                      description: The Meter's name.
                      type: string
                    spec:
                      description: The Meter's spec.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    uid:
                      description: The Meter's metadata.uid.
                      type: string
                    wasCounted:
                      description: Whether the quota has ever counted this Meter. If it has, and no longer can, the requests that the Meter charges are refused.
                      type: boolean
                  required:
                  - generation
                  - name
                  - spec
                  - uid
                  type: object
                type: array
              nodePool:
                description: If the quota has a node pool, how much of used is on its nodes.
                nullable: true
                properties:
                  bound:
                    additionalProperties:
                      type: string
                    default: {}
                    description: What is on those nodes.
                    type: object
                  mayLand:
                    additionalProperties:
                      type: string
                    default: {}
                    description: What is on no known node yet, and could land on one of them.
                    type: object
                  nodeCount:
                    default: 0
                    description: How many nodes have the pool's labels.
                    format: int32
                    minimum: 0.0
                    type: integer
                type: object
              staleTime:
                description: A running kquota writes this again before then, even if nothing changes.
                format: date-time
                nullable: true
                type: string
              summary:
                description: The first few entries of available, as text.
                type: string
              surging:
                description: This namespace's workloads whose rollouts are using the surge.
                items:
                  description: A workload that uses some room, or waits for it.
                  properties:
                    amount:
                      additionalProperties:
                        type: string
                      description: The room.
                      type: object
                    member:
                      description: The member that its namespace belongs to, if the quota has shares.
                      nullable: true
                      type: string
                    namespace:
                      description: The workload's namespace.
                      type: string
                    since:
                      description: When that began.
                      format: date-time
                      type: string
                    workload:
                      description: Its kind and name, such as Deployment/web.
                      type: string
                  required:
                  - amount
                  - namespace
                  - since
                  - workload
                  type: object
                type: array
              updateTime:
                description: When this was written.
                format: date-time
                nullable: true
                type: string
              used:
                additionalProperties:
                  type: string
                description: What all its namespaces use. A resource that is not being counted and enforced is absent, never zero.
                type: object
              usedHere:
                additionalProperties:
                  type: string
                description: What this namespace uses.
                type: object
              waiting:
                description: This namespace's workloads whose pods the quota has no room for.
                items:
                  description: A workload that uses some room, or waits for it.
                  properties:
                    amount:
                      additionalProperties:
                        type: string
                      description: The room.
                      type: object
                    member:
                      description: The member that its namespace belongs to, if the quota has shares.
                      nullable: true
                      type: string
                    namespace:
                      description: The workload's namespace.
                      type: string
                    since:
                      description: When that began.
                      format: date-time
                      type: string
                    workload:
                      description: Its kind and name, such as Deployment/web.
                      type: string
                  required:
                  - amount
                  - namespace
                  - since
                  - workload
                  type: object
                type: array
              watchedKinds:
                description: Those of the ClusterQuota. A kind that is not among them is not limited yet.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: AppliedClusterQuota
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: quotagrants.kquota.dev
spec:
  group: kquota.dev
  names:
    kind: QuotaGrant
    plural: quotagrants
    shortNames:
    - qgrant
    singular: quotagrant
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.quota
      name: Quota
      type: string
    - jsonPath: .spec.member.name
      name: Member
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.inUse
      name: In use
      type: boolean
    - jsonPath: .spec.notBefore
      name: From
      type: string
    - jsonPath: .spec.notAfter
      name: Until
      type: string
    - jsonPath: .spec.reason
      name: Reason
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A raise of a ClusterQuota, or of one member's floor or cap, that ends by itself.
        properties:
          spec:
            description: What is added to a ClusterQuota, and for how long.
            properties:
              hard:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                  x-kubernetes-int-or-string: true
                description: What is added to the quota's hard. Only an owner of the quota may set it.
                maxProperties: 256
                type: object
              member:
                description: What is added for one member, which the quota need not name.
                nullable: true
                properties:
                  floor:
                    additionalProperties:
                      maxLength: 64
                      minimum: 0.0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: What is added to the member's floor.
                    maxProperties: 256
                    type: object
                  hard:
                    additionalProperties:
                      maxLength: 64
                      minimum: 0.0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: What is added to the member's cap. A resource in which the member has no cap stays without one.
                    maxProperties: 256
                    type: object
                  name:
                    description: The member's value of the label in spec.shares.by, or (none).
                    maxLength: 63
                    pattern: ^\(none\)$|^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                    type: string
                required:
                - name
                type: object
              notAfter:
                description: When the grant ends.
                format: date-time
                maxLength: 64
                type: string
              notBefore:
                description: When the grant begins, such as 2027-11-26T00:00:00Z. By default it begins at once.
                format: date-time
                maxLength: 64
                nullable: true
                type: string
              quota:
                description: The name of the ClusterQuota. It cannot be changed.
                maxLength: 253
                minLength: 1
                pattern: ^[a-z0-9][-a-z0-9.]*$
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              reason:
                description: What the grant is for, in words.
                maxLength: 1024
                nullable: true
                type: string
            required:
            - notAfter
            - quota
            type: object
            x-kubernetes-validations:
            - message: a grant must add to hard, member.floor or member.hard
              rule: has(self.hard) && size(self.hard) > 0 || has(self.member) && (has(self.member.floor) && size(self.member.floor) > 0 || has(self.member.hard) && size(self.member.hard) > 0)
            - fieldPath: .notAfter
              message: must be after notBefore
              rule: '!has(self.notBefore) || self.notBefore < self.notAfter'
          status:
            description: What has become of a grant. Admission reads the ClusterQuota's status.grants, and not this.
            nullable: true
            properties:
              inUse:
                description: 'While it is Active: whether the present usage would be above the limits at its end.'
                nullable: true
                type: boolean
              message:
                description: Why it is Invalid.
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this describes.
                format: int64
                type: integer
              phase:
                description: 'Pending: it has not begun. Active: it is in force. Draining: it is over, and usage is still above the limits. Ended: usage is within them. Invalid: it is not in force; see the message.'
                enum:
                - Pending
                - Active
                - Draining
                - Ended
                - Invalid
                type: string
              reason:
                description: Why it is Invalid, as one word.
                nullable: true
                type: string
            required:
            - observedGeneration
            - phase
            type: object
        required:
        - spec
        title: QuotaGrant
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: meters.kquota.dev
spec:
  group: kquota.dev
  names:
    kind: Meter
    plural: meters
    singular: meter
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A resource that any ClusterQuota can limit as meter/NAME.
        properties:
          spec:
            description: An object is charged the sum of all the terms that apply to it, rounded up to a thousandth.
            properties:
              fields:
                description: Terms over the fields of any namespaced kind.
                items:
                  properties:
                    each:
                      description: The items to sum, such as $.spec.disks[*]. Each is then $ in multiply. By default it is the object.
                      maxLength: 256
                      type: string
                      x-kubernetes-validations:
                      - message: must be $ and then at most 16 steps, each a name, an index below 1000 or [*], as in $.spec.disks[*].size or $.spec.limits['example.com/gpu']
                        rule: self.matches("^\\$(\\.[-\\w]+|\\['[-\\w./]+'\\]|\\[\"[-\\w./]+\"\\]|\\[(\\*|[0-9]{1,3})\\]){0,16}$")
                    multiply:
                      description: The fields whose product is an item's charge.
                      items:
                        properties:
                          default:
                            description: What a missing field counts as. Without a default, an object that lacks the field is refused.
                            maxLength: 64
                            minimum: 0.0
                            nullable: true
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            x-kubernetes-int-or-string: true
                          path:
                            description: A JSONPath of names, indexes and [*], such as $.spec.instances. With [*] its values are added up.
                            maxLength: 256
                            type: string
                            x-kubernetes-validations:
                            - message: must be $ and then at most 16 steps, each a name, an index below 1000 or [*], as in $.spec.disks[*].size or $.spec.limits['example.com/gpu']
                              rule: self.matches("^\\$(\\.[-\\w]+|\\['[-\\w./]+'\\]|\\[\"[-\\w./]+\"\\]|\\[(\\*|[0-9]{1,3})\\]){0,16}$")
                        required:
                        - path
                        type: object
                      maxItems: 4
                      minItems: 1
                      type: array
                    resource:
                      description: The kind, as its plural and its group, such as clusters.postgresql.cnpg.io or pods.
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: must be the plural and the group of a kind that a quota can count, in lower case, such as clusters.postgresql.cnpg.io or pods
                        rule: self.matches("^[-a-z0-9]+(\\.[-a-z0-9]+)*$") && !(self in ['events', 'events.events.k8s.io'])
                      - message: the fields of Secrets are never read; to count Secrets, put a weight on count/secrets
                        rule: self != 'secrets'
                    version:
                      description: The API version in which the paths hold, such as v1. Objects of other versions are converted to it.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be an API version without its group, such as v1
                        rule: self.matches("^[-a-z0-9]+$")
                  required:
                  - multiply
                  - resource
                  - version
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .each
                    message: must not lead into status, which reports what has happened already; use a field of spec
                    rule: '!has(self.each) || !self.each.matches("^\\$(\\.status([.\\[]|$)|\\[(\\*|[''\"]status[''\"])\\])")'
                  - fieldPath: .multiply
                    message: must not lead into status, which reports what has happened already; use a field of spec
                    rule: has(self.each) && self.each != '$' || self.multiply.all(m, !m.path.matches("^\\$(\\.status([.\\[]|$)|\\[(\\*|['\"]status['\"])\\])"))
                  - fieldPath: .version
                    message: must be v1 for a kind without a group
                    rule: self.resource.contains('.') || self.version == 'v1'
                maxItems: 16
                type: array
                x-kubernetes-validations:
                - message: must name one version of each resource; the API server converts objects of other versions to it
                  rule: self.all(a, self.all(b, a.resource != b.resource || a.version == b.version))
              weights:
                description: Terms over the resources that kquota counts already.
                items:
                  properties:
                    amount:
                      description: What is charged for each per of the resource.
                      maxLength: 64
                      minimum: 0.0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    per:
                      allOf:
                      - pattern: ^\+?[0.]*[1-9]
                      description: How much of the resource the amount is for. It is 1 by default.
                      maxLength: 64
                      minimum: 0.0
                      nullable: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be above zero; leave it out for 1
                        rule: self != 0 && self != '0'
                    resource:
                      description: A name that a quota can limit, such as requests.nvidia.com/gpu.
                      maxLength: 330
                      type: string
                      x-kubernetes-validations:
                      - message: must be a name that a quota can limit, and no meter, such as requests.cpu, requests.nvidia.com/gpu, services.loadbalancers or count/jobs.batch
                        rule: self.matches("^(pods|configmaps|persistentvolumeclaims|replicationcontrollers|resourcequotas|secrets|services|((requests|limits)\\.)?(cpu|memory|ephemeral-storage)|(requests\\.)?hugepages-[-\\w.]+|requests\\.(storage|[-\\w.]+/[-\\w.]+)|services\\.(loadbalancers|nodeports)|[-\\w.]+\\.storageclass\\.storage\\.k8s\\.io/(requests\\.storage|persistentvolumeclaims)|[-\\w.]+\\.deviceclass\\.resource\\.k8s\\.io/devices|count/[-a-z0-9]+(\\.[-a-z0-9]+)*)$") && !self.matches("^(requests\\.requests\\.|count/events(\\.events\\.k8s\\.io)?$)") && (!self.contains('kubernetes.io/') || self.startsWith('requests.deviceclass.resource.kubernetes.io/'))
                  required:
                  - amount
                  - resource
                  type: object
                maxItems: 64
                type: array
            type: object
            x-kubernetes-validations:
            - message: a Meter must have weights, or fields, or both
              rule: has(self.weights) && size(self.weights) > 0 || has(self.fields) && size(self.fields) > 0
        required:
        - spec
        title: MeterObject
        type: object
    served: true
    storage: true
