"""What the GPU kernels share."""
