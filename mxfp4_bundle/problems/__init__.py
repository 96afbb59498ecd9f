"""What is computed: the MXFP4 GEMM, or the problem in a GPU MODE folder."""
