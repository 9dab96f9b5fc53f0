# ruff: noqa: F401
import cudaipc

# SNIPPET
