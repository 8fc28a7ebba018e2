"""Where pixels lie on the map, and the user's vector layers on them."""
