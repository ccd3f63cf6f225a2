"""Sources with several players, who act at once or take turns."""
