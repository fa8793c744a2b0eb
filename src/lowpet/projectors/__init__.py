"""Line integrals and their transposes, on the CPU and the GPU."""
