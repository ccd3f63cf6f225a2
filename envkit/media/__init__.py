"""Values as pictures, and video files."""
