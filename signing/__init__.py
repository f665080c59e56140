"""Keys and signatures. Nothing here knows of recipes or images."""
