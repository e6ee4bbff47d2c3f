# Written by `cargo xtask codegen`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workers.example.com
spec:
  group: example.com
  names:
    kind: Worker
    plural: workers
    singular: worker
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: Auto-generated derived type for WorkerSpec via `CustomResource`
        properties:
          spec:
            properties:
              image:
                description: The container image.
                type: string
              secretName:
                description: The Secret that becomes its environment.
                type: string
            required:
            - image
            - secretName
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
              priorityClass:
                description: The name of the Worker's PriorityClass.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Worker
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: workers
rules:
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - workers.example.com
  resources:
  - customresourcedefinitions
  verbs:
  - get
  - create
  - patch
- apiGroups:
  - example.com
  resources:
  - workers
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - example.com
  resources:
  - workers/status
  verbs:
  - patch
- apiGroups:
  - example.com
  resources:
  - workers/finalizers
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
  - secrets
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
