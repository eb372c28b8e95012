---
include: hipblaslt_common.yaml
include: matmul_common.yaml

Definitions:
  - &sizes
    - { M: 96, N: 1200, K: 40 }
    - { M: 7, N: 11, K: 13 }

Tests:
- name: mixed
  function:
    matmul: *fp16fp8_precision_dst_fp32
  matrix_size: *sizes
  transA: [N, T]
- name: swept
  function: matmul
  precision: *hpa_bf16_precision
  M: [16, 32]
  N: 8
  K: 4
...
