#pragma once

// Marks a class or function that the plugin or the tools use. Everything else is hidden.
#define CUDAIPC_EXPORT __attribute__((visibility("default")))
