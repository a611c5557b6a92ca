"""Lists what is public in Rust, in Python and on the command line, and holds it to snapshots."""
