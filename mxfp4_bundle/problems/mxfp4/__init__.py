"""The MXFP4 GEMM of GPU MODE's amd-mxfp4-mm leaderboard."""
