"""The notebook workbench. Panels hold controls; what they do is done by the Python API."""
