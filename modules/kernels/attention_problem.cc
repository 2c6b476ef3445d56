#include "sconce/modules/kernels/attention_problem.h"

#include <ATen/ATen.h>

#include "sconce/modules/kernels/lookahead.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/replacement.h"

namespace sconce::internal::kernels {
namespace {

struct Place {
  std::int64_t sample;
  std::int64_t head;
  std::int64_t group;
};

template <typename Float>
Matrix In(const Heads<Float>& heads, std::int64_t sample, std::int64_t head) {
  const auto& strides = heads.strides;
  return {heads.data + sample * strides[0] + head * strides[1], strides[2],
          strides[3]};
}

OutputRows Out(const Heads<float>& heads, std::int64_t sample,
               std::int64_t head) {
  const auto& strides = heads.strides;
  return {heads.data + sample * strides[0] + head * strides[1], strides[2]};
}

template <typename Float>
Head HeadAt(const Triple<Float>& all, Place at) {
  return {In(all[0], at.sample, at.head), In(all[1], at.sample, at.group),
          In(all[2], at.sample, at.group)};
}

int TasksOf(const AttentionProblem& problem) {
  constexpr std::int64_t kMultiplicationsPerThread = 65536;
  const AttentionForm& form = problem.form;
  return TasksFor(
      problem.samples * problem.heads * form.queries * form.keys * form.width,
      kMultiplicationsPerThread);
}

// Calls `body(number, place, next place)`, and for a group's heads in order.
template <typename Body>
void ForEachHead(const AttentionProblem& problem, const Body& body) {
  const std::int64_t size = problem.heads / problem.groups;
  const auto place = [&](std::int64_t i) {
    const std::int64_t head = i % problem.heads;
    return Place{i / problem.heads % problem.samples, head, head / size};
  };
  ShareOut(
      problem.samples * problem.groups, TasksOf(problem), [&](Range groups) {
        for (std::int64_t i = groups.begin * size; i < groups.end * size; ++i)
          body(i, place(i), place(i + 1));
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

}  // namespace

// ATen needs no vector of queries, and can share out a head among threads.
// Whoever turns its flash kernel off wants the one with second derivatives.
bool AttentionProblem::Suits() const {
  return form.queries >= 8 && samples * groups >= TasksOf(*this) &&
         at::globalContext().userEnabledFlashSDP();
}

at::Tensor AttentionProblem::Forward(const Triple<const float>& in,
                                     const Heads<float>& result) const {
  at::Tensor normalizers = NewFloats({samples, heads, 2, form.queries});
  ForEachHead(*this, [&, first = Write(normalizers)](std::int64_t i, Place at,
                                                     Place next) {
    Lookahead lookahead;
    if (IsShort(form)) {
      Expect(form, HeadAt(in, next), lookahead);
      lookahead.Add(In(result, next.sample, next.head), form.queries,
                    form.width);
    }
    AttendHead(form, HeadAt(in, at), Out(result, at.sample, at.head),
               first + i * 2 * form.queries, lookahead);
  });
  return normalizers;
}

void AttentionProblem::Backward(const Triple<const float>& in,
                                const at::Tensor& normalizers,
                                const Heads<const float>& gradient,
                                const Triple<float>& out) const {
  ForEachHead(*this, [&, first = Read(normalizers)](std::int64_t i, Place at,
                                                    Place next) {
    Lookahead lookahead;
    if (IsShort(form)) {
      Expect(form, HeadAt(out, at), lookahead);
      Expect(form, HeadAt(in, next), lookahead);
      lookahead.Add(In(gradient, next.sample, next.head), form.queries,
                    form.width);
    }
    DifferentiateHead(form, HeadAt(in, at), first + i * 2 * form.queries,
                      In(gradient, at.sample, at.head),
                      {.queries = Out(out[0], at.sample, at.head),
                       .keys = Out(out[1], at.sample, at.group),
                       .values = Out(out[2], at.sample, at.group),
                       .shared = at.head % (heads / groups) != 0},
                      lookahead);
  });
}

at::Tensor AttentionProblem::Stock(const std::vector<at::Tensor>& in) const {
  return at::scaled_dot_product_attention(
      in[0], in[1], in[2], {}, 0, form.causal, form.scale, groups != heads);
}

}  // namespace sconce::internal::kernels
