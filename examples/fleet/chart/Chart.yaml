apiVersion: v2
name: fleet
description: A bootstrap template for each pool of workers, from `sysextctl render values`
version: 1.0.0
