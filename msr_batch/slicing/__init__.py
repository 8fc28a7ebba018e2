"""How a detector is run over a scene: on canvases of crops, or window by window."""
