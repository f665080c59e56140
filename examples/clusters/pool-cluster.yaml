# A cluster of pool-class.yaml. One pool overrides the architecture.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  topology:
    classRef:
      name: pools
    version: ${KUBERNETES_VERSION}
    workers:
      machinePools:
      - name: mp-0
        class: worker
        replicas: 2
      - name: mp-arm
        class: worker
        replicas: 2
        variables:
          overrides:
          - name: architecture
            value: arm64
