"""The engine's steps, driven under trace for `solve`: no value ever picks a shape or a branch."""
