#include "sconce/modules/kernels/mode.h"

#include <torch/library.h>

namespace sconce::internal {

TORCH_LIBRARY_IMPL(_, DeferredInit, library) {
  library.fallback(torch::CppFunction::makeFallthrough());
}

FastKernels::FastKernels(bool on)
    : was_on_(c10::impl::tls_is_dispatch_key_included(kKey)) {
  c10::impl::tls_set_dispatch_key_included(kKey, on);
}

FastKernels::~FastKernels() {
  c10::impl::tls_set_dispatch_key_included(kKey, was_on_);
}

bool FastKernels::enabled() {
  // The last is synchronised batch norm's.
  constexpr c10::DispatchKeySet kHarmless(
      {kKey, c10::DispatchKey::BackendSelect, c10::DispatchKey::ADInplaceOrView,
       c10::DispatchKey::TESTING_ONLY_GenericMode});
  const c10::impl::LocalDispatchKeySet keys =
      c10::impl::tls_local_dispatch_key_set();
  return keys.included_.has(kKey) &&
         (keys.included_ | kHarmless) == kHarmless &&
         keys.excluded_.has(c10::DispatchKey::AutocastCPU);
}

}  // namespace sconce::internal
