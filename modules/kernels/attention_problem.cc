#include "sconce/modules/kernels/attention_problem.h"

#include <ATen/ATen.h>

#include <optional>

#include "sconce/modules/kernels/lookahead.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/replacement.h"

namespace sconce::internal::kernels {
namespace {

// One head of one sample.
struct Place {
  std::int64_t sample;
  std::int64_t position;
  std::int64_t head;
  std::int64_t group;
  // Where its normalizers start.
  std::int64_t normalizers;
  AttentionForm form;
};

template <typename Float>
Float* DataAt(const Heads<Float>& heads, const Place& at, std::int64_t head) {
  return heads.data + at.sample * heads.strides[0] + head * heads.strides[1] +
         at.position * heads.strides[2];
}

template <typename Float>
Matrix In(const Heads<Float>& heads, const Place& at, std::int64_t head) {
  return {DataAt(heads, at, head), heads.strides[2], heads.strides[3]};
}

OutputRows Out(const Heads<float>& heads, const Place& at, std::int64_t head) {
  return {DataAt(heads, at, head), heads.strides[2]};
}

template <typename Float>
Head HeadAt(const Triple<Float>& all, const Place& at) {
  return {In(all[0], at, at.head), In(all[1], at, at.group),
          In(all[2], at, at.group)};
}

Place PlaceOf(const AttentionProblem& problem, std::int64_t number) {
  const std::int64_t sample = number / problem.heads % problem.samples;
  const std::int64_t head = number % problem.heads;
  Place at = {sample,
              0,
              head,
              head / (problem.heads / problem.groups),
              number * 2 * problem.form.queries,
              problem.form};
  at.form.seed += number * 0x9e3779b97f4a7c15;
  if (const at::Tensor& mask = problem.mask; mask.defined()) {
    at.form.mask = {
        Read(mask) + sample * mask.stride(0) + head * mask.stride(1),
        mask.stride(2), mask.stride(3)};
  }
  if (problem.starts.empty()) return at;
  at.sample = 0;
  at.position = problem.starts[sample];
  at.form.queries = at.form.keys = problem.starts[sample + 1] - at.position;
  at.normalizers = 2 * (at.position * problem.heads + head * at.form.queries);
  return at;
}

int TasksOf(const AttentionProblem& problem) {
  constexpr std::int64_t kMultiplicationsPerThread = 65536;
  const AttentionForm& form = problem.form;
  return TasksFor(
      problem.heads * form.queries * form.keys * form.width * problem.samples /
          (problem.starts.empty() ? 1 : problem.samples * problem.samples),
      kMultiplicationsPerThread);
}

// Calls `body(place, next place)`, and for a group's heads in order.
template <typename Body>
void ForEachHead(const AttentionProblem& problem, const Body& body) {
  const std::int64_t size = problem.heads / problem.groups;
  ShareOut(
      problem.samples * problem.groups, TasksOf(problem), [&](Range groups) {
        for (std::int64_t i = groups.begin * size; i < groups.end * size; ++i) {
          if (const Place at = PlaceOf(problem, i); at.form.queries > 0)
            body(at, PlaceOf(problem, i + 1));
        }
      });
}

// Only a short head has too little arithmetic to dwarf its reading.
bool IsShort(const AttentionForm& form) {
  return form.queries <= 256 && form.keys <= 256;
}

void Expect(const AttentionForm& form, const Head& head, Lookahead& lookahead) {
  lookahead.Add(head.queries, form.queries, form.width);
  lookahead.Add(head.keys, form.keys, form.width);
  lookahead.Add(head.values, form.keys, form.width);
}

// `in` has those samples, which are of one length.
at::Tensor StockOf(const AttentionProblem& problem, Range samples,
                   const std::vector<at::Tensor>& in) {
  const AttentionForm& form = problem.form;
  const std::int64_t heads = problem.heads;
  std::optional<at::Tensor> mask;
  if (problem.mask.defined()) mask = problem.mask;
  if (form.dropout == 0) {
    return at::scaled_dot_product_attention(in[0], in[1], in[2], mask, 0,
                                            form.causal, form.scale,
                                            problem.groups != heads);
  }
  const at::Tensor factors =
      NewFloats({samples.size(), heads, in[1].size(2), in[0].size(2)});
  for (std::int64_t i = 0; i < samples.size() * heads; ++i) {
    WriteDropoutFactors(PlaceOf(problem, samples.begin * heads + i).form,
                        Write(factors) + i * factors.stride(1));
  }
  const at::Tensor weights = std::get<1>(at::_scaled_dot_product_attention_math(
      in[0], in[1], in[2], mask, 0, form.causal, {}, form.scale,
      problem.groups != heads));
  return (weights * factors.mT())
      .matmul(in[2].repeat_interleave(heads / problem.groups, 1));
}

}  // namespace

// ATen needs no vector of queries, and can share out a head among threads.
// Whoever turns its flash kernel off wants the one with second derivatives.
bool AttentionProblem::Suits() const {
  return form.queries >= 8 && samples * groups >= TasksOf(*this) &&
         at::globalContext().userEnabledFlashSDP();
}

at::Tensor AttentionProblem::Forward(const Triple<const float>& in,
                                     const Heads<float>& result) const {
  at::Tensor normalizers =
      NewFloats({starts.empty() ? samples : 1, heads, 2, form.queries});
  ForEachHead(*this, [&, first = Write(normalizers)](const Place& at,
                                                     const Place& next) {
    Lookahead lookahead;
    if (IsShort(next.form)) {
      Expect(next.form, HeadAt(in, next), lookahead);
      lookahead.Add(In(result, next, next.head), next.form.queries, form.width);
    }
    AttendHead(at.form, HeadAt(in, at), Out(result, at, at.head),
               first + at.normalizers, lookahead);
  });
  return normalizers;
}

void AttentionProblem::Backward(const Triple<const float>& in,
                                const at::Tensor& normalizers,
                                const Heads<const float>& gradient,
                                const Triple<float>& out) const {
  ForEachHead(*this, [&, first = Read(normalizers)](const Place& at,
                                                    const Place& next) {
    Lookahead lookahead;
    if (IsShort(at.form) && IsShort(next.form)) {
      Expect(at.form, HeadAt(out, at), lookahead);
      Expect(next.form, HeadAt(in, next), lookahead);
      lookahead.Add(In(gradient, next, next.head), next.form.queries,
                    form.width);
    }
    DifferentiateHead(at.form, HeadAt(in, at), first + at.normalizers,
                      In(gradient, at, at.head),
                      {.queries = Out(out[0], at, at.head),
                       .keys = Out(out[1], at, at.group),
                       .values = Out(out[2], at, at.group),
                       .shared = at.head % (heads / groups) != 0},
                      lookahead);
  });
}

at::Tensor AttentionProblem::Stock(const std::vector<at::Tensor>& in) const {
  if (starts.empty()) return StockOf(*this, {0, samples}, in);
  std::vector<at::Tensor> parts(samples);
  for (std::int64_t i = 0; i < samples; ++i) {
    std::vector<at::Tensor> own = in;
    for (at::Tensor& one : own) one = one.slice(2, starts[i], starts[i + 1]);
    parts[i] = StockOf(*this, {i, i + 1}, own);
  }
  return at::cat(parts, 2);
}

}  // namespace sconce::internal::kernels
