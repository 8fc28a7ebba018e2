"""From what the user named to the files of each scene, near or remote."""
