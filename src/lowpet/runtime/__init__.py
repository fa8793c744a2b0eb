"""What everything else runs on: devices, SIMD, files that are whole or absent, progress and errors."""
