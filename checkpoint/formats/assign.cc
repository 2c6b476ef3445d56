#include "sconce/checkpoint/formats/assign.h"

#include <ATen/ATen.h>
#include <ATen/MemoryOverlap.h>
#include <c10/core/GradMode.h>

#include <cstddef>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/element_types.h"
#include "sconce/checkpoint/formats/tensors/names.h"
#include "sconce/checkpoint/formats/tensors/tensor_bytes.h"

namespace sconce {
namespace {

struct Copy {
  std::string name;
  at::Tensor source;
  at::Tensor target;
};

struct Plan {
  // One for each distinct target.
  std::vector<Copy> copies;
  absl::flat_hash_map<std::string, std::size_t> copy_of_view;
  // Why entries do not fit their targets.
  std::vector<std::string> misfits;
  LoadReport report;
};

// Gives back the "module." that reading took for a wrapper.
TensorDict WithTargetsWrapper(const TensorDict& from, const TensorDict& to) {
  const std::vector<std::string> names = to.names();
  const std::size_t length = ParallelWrapperLength(names);
  if (length == 0) return from;
  for (const auto& [name, tensor] : from) {
    if (to.contains(name)) return from;
  }
  TensorDict wrapped;
  wrapped.Merge(from, names.front().substr(0, length));
  return wrapped;
}

// Why `source` cannot go into `target`, or nothing.
std::string Misfit(const at::Tensor& source, const at::Tensor& target) {
  if (source.sizes() != target.sizes()) {
    return absl::StrCat("has the shape ", ShapeText(source.sizes()), " where ",
                        ShapeText(target.sizes()), " is needed");
  }
  const at::ScalarType from = source.scalar_type();
  const at::ScalarType to = target.scalar_type();
  const bool is_packed =
      from == at::kFloat4_e2m1fn_x2 || to == at::kFloat4_e2m1fn_x2;
  if ((is_packed && from != to) ||
      (source.is_complex() && !target.is_complex()) ||
      (source.is_floating_point() &&
       at::isIntegralType(to, /*includeBool=*/true))) {
    return absl::StrCat("is ", TypeName(from), " where ", TypeName(to),
                        " is needed");
  }
  if (target.numel() > 0 &&
      at::has_internal_overlap(target) == at::MemOverlap::Yes) {
    return "would go into an expanded tensor, whose elements share memory";
  }
  return "";
}

// Compares bits, so that NaN agrees with itself.
bool AgreeAs(at::ScalarType type, const at::Tensor& a, const at::Tensor& b) {
  return ViewIdentity(a) == ViewIdentity(b) ||
         BytesOf(Packed(a.to(type))) == BytesOf(Packed(b.to(type)));
}

absl::Status AddCopy(Copy copy, Plan& plan) {
  ABSL_RETURN_IF_ERROR(CheckDense(copy.name, copy.source));
  if (const std::string why = Misfit(copy.source, copy.target); !why.empty()) {
    plan.misfits.push_back(absl::StrCat(Quoted(copy.name), " ", why));
    return absl::OkStatus();
  }
  const auto [found, is_new] =
      plan.copy_of_view.emplace(ViewIdentity(copy.target), plan.copies.size());
  if (is_new) {
    plan.copies.push_back(std::move(copy));
    return absl::OkStatus();
  }
  const Copy& first = plan.copies[found->second];
  if (!AgreeAs(copy.target.scalar_type(), first.source, copy.source)) {
    plan.misfits.push_back(
        absl::StrCat(Quoted(first.name), " and ", Quoted(copy.name),
                     " are tied, but were given different values"));
  }
  return absl::OkStatus();
}

absl::StatusOr<Plan> MakePlan(const TensorDict& from, const TensorDict& to,
                              Strictness strictness) {
  for (const auto& [name, target] : to) {
    if (target.defined()) ABSL_RETURN_IF_ERROR(CheckDense(name, target));
  }
  Plan plan;
  for (const auto& [name, source] : from) {
    const at::Tensor* target = to.Find(name);
    if (target != nullptr && !target->defined() && !source.defined()) continue;
    if (target == nullptr || !target->defined() ||
        (strictness == Strictness::kLenient &&
         (!source.defined() ||
          (source.numel() == 0 && source.sizes() != target->sizes())))) {
      plan.report.skipped.push_back(name);
      continue;
    }
    ABSL_RETURN_IF_ERROR(AddCopy({name, source, *target}, plan));
  }
  for (const auto& [name, target] : to) {
    if (!target.defined()) continue;
    const bool is_loaded = plan.copy_of_view.contains(ViewIdentity(target));
    (is_loaded ? plan.report.loaded : plan.report.missed).push_back(name);
  }
  return plan;
}

// The module under which the source has the targets that were missed, as a
// LightningModule has its "model". Empty if there is none.
std::string HoldingModule(const LoadReport& report) {
  if (report.missed.empty()) return "";
  const absl::flat_hash_set<std::string_view> skipped(report.skipped.begin(),
                                                      report.skipped.end());
  const std::string suffix = "." + report.missed.front();
  for (std::string_view name : report.skipped) {
    if (absl::ConsumeSuffix(&name, suffix) &&
        skipped.contains(absl::StrCat(name, ".", report.missed.back()))) {
      return std::string(name);
    }
  }
  return "";
}

absl::Status Check(Plan& plan, Strictness strictness) {
  constexpr std::size_t kMostMisfits = 3;
  std::vector<std::string> faults = std::move(plan.misfits);
  if (faults.size() > kMostMisfits) {
    const std::size_t more = faults.size() - kMostMisfits;
    faults.resize(kMostMisfits);
    faults.push_back(absl::StrCat(more, " more do not fit"));
  }
  if (faults.empty() && strictness == Strictness::kStrict) {
    if (!plan.report.missed.empty()) {
      faults.push_back("missing " + FirstFew(plan.report.missed));
    }
    if (!plan.report.skipped.empty()) {
      faults.push_back("unexpected " + FirstFew(plan.report.skipped));
    }
    if (const std::string module = HoldingModule(plan.report);
        !module.empty()) {
      faults.push_back(absl::StrCat("the file has them inside ", Quoted(module),
                                    ", so name it as ",
                                    Quoted("PATH:" + module)));
    }
  }
  if (faults.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrJoin(faults, "; "));
}

void Apply(std::vector<Copy>& copies) {
  absl::flat_hash_set<const void*> written;
  for (const Copy& copy : copies) {
    written.insert(copy.target.storage().unsafeGetStorageImpl());
  }
  // A source in a target's memory could be overwritten before its turn.
  for (Copy& copy : copies) {
    if (!copy.source.is_same(copy.target) &&
        written.contains(copy.source.storage().unsafeGetStorageImpl())) {
      copy.source = copy.source.clone();
    }
  }
  for (const Copy& copy : copies) copy.target.copy_(copy.source);
}

}  // namespace

absl::StatusOr<LoadReport> AssignTensors(const TensorDict& from,
                                         const TensorDict& to,
                                         Strictness strictness) {
  return CatchAsStatus([&]() -> absl::StatusOr<LoadReport> {
    const c10::NoGradGuard no_grad;
    ABSL_ASSIGN_OR_RETURN(
        Plan plan, MakePlan(WithTargetsWrapper(from, to), to, strictness));
    ABSL_RETURN_IF_ERROR(Check(plan, strictness));
    Apply(plan.copies);
    return std::move(plan.report);
  });
}

}  // namespace sconce
