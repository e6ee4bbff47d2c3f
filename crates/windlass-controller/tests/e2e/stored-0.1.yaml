# What release 0.1 leaves in a cluster. Never edit this: later releases must take it as it is.
# The test fills in the words in capitals. The controller is named after the namespace.
apiVersion: actuation.example.com/v1
kind: Bundle
metadata:
  name: owner
  namespace: NAMESPACE
  annotations:
    inventory.windlass.dev/NAMESPACE: '[{"apiVersion":"v1","kind":"ConfigMap","namespaces":["NAMESPACE"]},{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"ClusterRole"}]'
  finalizers: [finalizer.windlass.dev/NAMESPACE]
spec:
  children:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: near}, data: {key: desired}}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NAMESPACE}}
status:
  observedGeneration: 1
  conditions:
    - type: Ready
      status: "True"
      reason: UpToDate
      message: The resource is up to date
      lastTransitionTime: "2026-01-01T00:00:00Z"
      observedGeneration: 1
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: near
  namespace: NAMESPACE
  labels:
    windlass.dev/controller: NAMESPACE
    windlass.dev/owner-uid: OWNER_UID
  ownerReferences:
    - apiVersion: actuation.example.com/v1
      kind: Bundle
      name: owner
      uid: OWNER_UID
      controller: true
      blockOwnerDeletion: true
data: {key: desired}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: NAMESPACE
  labels:
    windlass.dev/controller: NAMESPACE
    windlass.dev/owner-uid: OWNER_UID
  annotations:
    operator-sdk/primary-resource: NAMESPACE/owner
    operator-sdk/primary-resource-type: Bundle.actuation.example.com
