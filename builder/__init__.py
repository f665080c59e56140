"""From a recipe to images in an output folder."""
