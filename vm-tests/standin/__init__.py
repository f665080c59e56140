"""A Debian 13 guest with the traits of Flatcar that matter to extensions."""
