"""``whisker.fit`` and ``whisker-train``: from a config to the objects that training takes, and to a run folder."""
