#include "sconce/modules/exported/python_operators.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <map>

namespace sconce::internal::exported {
namespace {

using c10::IValue;
using Operands = std::vector<IValue>;

bool IsWhole(const IValue& number) { return number.isInt() || number.isBool(); }

// NOLINTNEXTLINE(google-runtime-float): it holds every int64 exactly.
using Exact = long double;

Exact Wide(const IValue& number) {
  const at::Scalar scalar = number.toScalar();
  if (IsWhole(number)) return static_cast<Exact>(scalar.toLong());
  return scalar.toDouble();
}

double Real(const IValue& number) { return number.toScalar().toDouble(); }

IValue Whole(Exact number) {
  TORCH_CHECK(std::abs(number) < 0x1p63L,
              "a size overflows, or is divided by zero");
  return static_cast<std::int64_t>(number);
}

template <auto kFunction>
IValue Arithmetic(const Operands& x) {
  if (IsWhole(x.at(0)) && IsWhole(x.at(1)))
    return Whole(kFunction(Wide(x[0]), Wide(x[1])));
  return kFunction(Real(x[0]), Real(x.at(1)));
}

template <auto kFunction>
IValue Comparison(const Operands& x) {
  return kFunction(Wide(x.at(0)), Wide(x.at(1)));
}

template <auto kFunction>
IValue Bitwise(const Operands& x) {
  const std::int64_t bits =
      kFunction(x.at(0).toScalar().toLong(), x.at(1).toScalar().toLong());
  return x[0].isBool() && x[1].isBool() ? IValue(bits != 0) : IValue(bits);
}

IValue Truncate(const Operands& x) { return Whole(std::trunc(Wide(x.at(0)))); }

IValue Power(const Operands& x) {
  if (Real(x.at(1)) < 0) return std::pow(Real(x[0]), Real(x[1]));
  return Arithmetic<[](auto a, auto b) { return std::pow(a, b); }>(x);
}

IValue Sum(const Operands& x) {
  IValue sum = 0;
  for (const IValue& term : x.at(0).toListRef())
    sum = Arithmetic<std::plus{}>({sum, term});
  return sum;
}

}  // namespace

PythonOperator FindPythonOperator(std::string_view name) {
  static const auto& operators = *new std::map<std::string_view,
                                               PythonOperator>{
      {"_operator.add", Arithmetic<std::plus{}>},
      {"_operator.sub", Arithmetic<std::minus{}>},
      {"_operator.mul", Arithmetic<std::multiplies{}>},
      {"_operator.floordiv",
       Arithmetic<[](auto a, auto b) { return std::floor(a / b); }>},
      {"_operator.mod",
       Arithmetic<[](auto a, auto b) { return a - (std::floor(a / b) * b); }>},
      {"_operator.truediv",
       [](const Operands& x) { return IValue(Real(x.at(0)) / Real(x.at(1))); }},
      {"_operator.pow", Power},
      {"_operator.neg",
       [](const Operands& x) {
         return Arithmetic<std::minus{}>({0, x.at(0)});
       }},
      {"_operator.pos", [](const Operands& x) { return x.at(0); }},
      {"_operator.eq", Comparison<std::equal_to{}>},
      {"_operator.ne", Comparison<std::not_equal_to{}>},
      {"_operator.lt", Comparison<std::less{}>},
      {"_operator.le", Comparison<std::less_equal{}>},
      {"_operator.gt", Comparison<std::greater{}>},
      {"_operator.ge", Comparison<std::greater_equal{}>},
      {"_operator.and_", Bitwise<std::bit_and{}>},
      {"_operator.or_", Bitwise<std::bit_or{}>},
      {"math.trunc", Truncate},
      {"math.floor",
       [](const Operands& x) { return Whole(std::floor(Wide(x.at(0)))); }},
      {"math.ceil",
       [](const Operands& x) { return Whole(std::ceil(Wide(x.at(0)))); }},
      {"torch.sym_int", Truncate},
      {"torch.sym_float",
       [](const Operands& x) { return IValue(Real(x.at(0))); }},
      {"torch.sym_not",
       [](const Operands& x) { return IValue(Real(x.at(0)) == 0); }},
      {"torch.sym_ite",
       [](const Operands& x) { return x.at(x.at(0).toBool() ? 1 : 2); }},
      {"torch.sym_max",
       Arithmetic<[](auto a, auto b) { return std::max(a, b); }>},
      {"torch.sym_min",
       Arithmetic<[](auto a, auto b) { return std::min(a, b); }>},
      {"torch.sym_sum", Sum},
      {"torch._sym_sqrt",
       [](const Operands& x) { return IValue(std::sqrt(Real(x.at(0)))); }},
  };
  const auto found = operators.find(name);
  return found == operators.end() ? nullptr : found->second;
}

}  // namespace sconce::internal::exported
