"""dm_control's three suites: control, locomotion and manipulation."""
