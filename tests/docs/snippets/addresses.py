# ruff: noqa: F401
import cudaipc

addresses = ["/tmp/cam0", "/tmp/cam1"]

# SNIPPET
