apiVersion: v2
name: cufo
description: A service and workers that compile and run CUDA Fortran and OpenACC
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
