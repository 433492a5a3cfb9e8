"""The release's number, which datasets record. It holds in a checkout that was never installed, too."""

VERSION = "0.2.0"  # it also names the cached built-in dataset, as does `sim.Engine.revision`
