# Written by `cargo xtask codegen`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pages.example.com
spec:
  group: example.com
  names:
    kind: Page
    plural: pages
    singular: page
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: Auto-generated derived type for PageSpec via `CustomResource`
        properties:
          spec:
            properties:
              text:
                type: string
            required:
            - text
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
        title: Page
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: smallest
rules:
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - pages.example.com
  resources:
  - customresourcedefinitions
  verbs:
  - get
  - create
  - patch
- apiGroups:
  - example.com
  resources:
  - pages
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - example.com
  resources:
  - pages/status
  verbs:
  - patch
- apiGroups:
  - example.com
  resources:
  - pages/finalizers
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
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
