# Written by `cargo xtask codegen`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeagents.example.com
spec:
  group: example.com
  names:
    kind: NodeAgent
    plural: nodeagents
    singular: nodeagent
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: Auto-generated derived type for NodeAgentSpec via `CustomResource`
        properties:
          spec:
            properties:
              announceIn:
                description: A namespace that gets a ConfigMap with the port.
                nullable: true
                type: string
              image:
                description: The agent's container image.
                type: string
              port:
                description: The port that it serves on every node.
                format: uint16
                maximum: 65535.0
                minimum: 0.0
                nullable: true
                type: integer
            required:
            - image
            type: object
          status:
            description: What the controller last found.
            nullable: true
            properties:
              conditions:
                description: "`Ready`, and while they hold, `Paused`, `Stalled` and `Drifted`."
                items:
                  description: A condition as it is stored.
                  properties:
                    lastTransitionTime:
                      description: When its status last changed.
                      nullable: true
                      type: string
                    message:
                      description: Why, for people.
                      nullable: true
                      type: string
                    observedGeneration:
                      description: The generation that it speaks of.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: Why, as one word for programs.
                      nullable: true
                      type: string
                    status:
                      description: "`True`, `False` or `Unknown`."
                      type: string
                    type:
                      description: What it is about.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that `Ready` speaks of.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: NodeAgent
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: node-agent
rules:
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - nodeagents.example.com
  resources:
  - customresourcedefinitions
  verbs:
  - get
  - create
  - patch
- apiGroups:
  - example.com
  resources:
  - nodeagents
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - example.com
  resources:
  - nodeagents/status
  verbs:
  - patch
- apiGroups:
  - example.com
  resources:
  - nodeagents/finalizers
  verbs:
  - update
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - configmaps
  - serviceaccounts
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterroles
  - clusterrolebindings
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - create
  - update
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  verbs:
  - get
  - create
  - patch
