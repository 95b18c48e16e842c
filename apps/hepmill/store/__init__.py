"""The content-addressed store, the tasks that fill it, and safe writes outside it."""
