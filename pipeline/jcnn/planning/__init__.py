"""From the settings and the data to a plan: every `auto` is resolved here, once."""
