"""Sources, run folders and exports."""
