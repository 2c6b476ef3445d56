// Precedes a component's sources, as the precompiled header does under Bazel.

#if __has_include(<torch/torch.h>)
#include <torch/torch.h>
#endif
