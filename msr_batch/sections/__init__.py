"""A job's scenes are searched in sections, so that no process holds them all and new ones redo no others."""
