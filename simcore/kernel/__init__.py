"""What compiled kernels share: how they are compiled and cached, and a heap."""
