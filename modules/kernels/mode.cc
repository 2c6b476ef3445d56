#include "sconce/modules/kernels/mode.h"

#include <ATen/autocast_mode.h>
#include <torch/library.h>

namespace sconce::internal {
namespace {

bool IsOnAlone(c10::impl::LocalDispatchKeySet keys) {
  // The last is synchronised batch norm's.
  constexpr c10::DispatchKeySet kHarmless(
      {FastKernels::kKey, c10::DispatchKey::BackendSelect,
       c10::DispatchKey::ADInplaceOrView,
       c10::DispatchKey::TESTING_ONLY_GenericMode});
  return keys.included_.has(FastKernels::kKey) &&
         (keys.included_ | kHarmless) == kHarmless;
}

bool Autocasts(c10::impl::LocalDispatchKeySet keys) {
  return !keys.excluded_.has(c10::DispatchKey::AutocastCPU);
}

}  // namespace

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
  const c10::impl::LocalDispatchKeySet keys =
      c10::impl::tls_local_dispatch_key_set();
  return IsOnAlone(keys) && !Autocasts(keys);
}

bool FastKernels::enabled_but_for_bf16() {
  const c10::impl::LocalDispatchKeySet keys =
      c10::impl::tls_local_dispatch_key_set();
  return IsOnAlone(keys) && Autocasts(keys) &&
         at::autocast::get_autocast_dtype(at::kCPU) == at::kBFloat16;
}

}  // namespace sconce::internal
