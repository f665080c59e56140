# A cluster of the class that `sysextctl render clusterclass --provider azure` writes,
# with workers of both architectures.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  clusterNetwork:
    pods:
      cidrBlocks: [192.168.0.0/16]
  topology:
    classRef:
      name: flatcar-sysext
    version: ${KUBERNETES_VERSION}
    controlPlane:
      replicas: ${CONTROL_PLANE_MACHINE_COUNT:=1}
    workers:
      machineDeployments:
      - name: md-0
        class: worker
        replicas: ${WORKER_MACHINE_COUNT}
      - name: md-arm
        class: worker
        replicas: ${WORKER_MACHINE_COUNT}
        variables:
          overrides:
          - name: architecture
            value: arm64
          - name: nodeMachineType
            value: Standard_D4ps_v5
