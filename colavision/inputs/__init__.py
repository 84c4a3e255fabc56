"""Question files, benchmark readers, and image and video decoding."""
