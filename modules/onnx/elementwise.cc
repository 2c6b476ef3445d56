// Maps arithmetic, comparisons and activations.

#include <limits>
#include <numbers>

#include "sconce/modules/onnx/operation.h"

namespace sconce::internal::to_onnx {
namespace {

// Returns an argument in the type that the result is computed in.
Wire Operand(const Operation& op, Key key = 0) {
  return op.In(key, Computable(op.dtype()));
}

Wire Scaled(const Operation& op, Graph& g, const Wire& x, Key factor) {
  return op.Real(factor, 1) == 1 ? x : g.With("Mul", x, op.Real(factor));
}

Wire Truncated(Graph& g, const Wire& x) {
  return g.Where(g.With("Less", x, 0), g.Op("Ceil", {x}), g.Op("Floor", {x}));
}

Wire Remainder(Graph& g, const Wire& a, const Wire& b) {
  if (a.dtype == at::kLong) return g.Op("Mod", {a, b});
  return g.Op("Sub",
              {a, g.Op("Mul", {g.Op("Floor", {g.Op("Div", {a, b})}), b})});
}

Wire Divide(const Operation& op, Graph& g) {
  const std::string mode =
      op.name() == "div" ? op.Text("rounding_mode") : "floor";
  Wire a = Operand(op);
  const Wire b = Operand(op, 1);
  const bool is_whole = a.dtype == at::kLong;
  if (is_whole && mode == "floor") a = g.Op("Sub", {a, Remainder(g, a, b)});
  Wire quotient = g.Op("Div", {a, b});
  if (is_whole || mode.empty()) return quotient;
  return mode == "floor" ? g.Op("Floor", {quotient}) : Truncated(g, quotient);
}

// A number, or a tensor without axes, does not widen a floating tensor.
at::ScalarType ComparedType(const Operation& op) {
  const at::ScalarType a = Computable(op.In(0).dtype);
  const at::ScalarType b = Computable(op.In(1).dtype);
  if (a != at::kLong && op.rank(1) == 0) return a;
  return b != at::kLong && op.rank(0) == 0 ? b : at::promote_types(a, b);
}

Wire Clamp(const Operation& op, Graph& g, Key least, Key most) {
  Wire x = Operand(op);
  if (op.has(least)) x = g.Op("Max", {x, Operand(op, least)});
  return op.has(most) ? g.Op("Min", {x, Operand(op, most)}) : x;
}

Wire Gelu(const Operation& op, Graph& g) {
  const Wire x = op.In();
  Wire curve;
  if (op.Text("approximate") == "tanh") {
    const Wire cubic =
        g.Op("Add", {x, g.With("Mul", g.With("Pow", x, 3), 0.044715)});
    curve = g.Op(
        "Tanh",
        {g.With("Mul", cubic, std::numbers::sqrt2 * std::numbers::inv_sqrtpi)});
  } else {
    curve = g.Op("Erf", {g.With("Div", x, std::numbers::sqrt2)});
  }
  return g.With("Mul", g.Op("Mul", {x, g.With("Add", curve, 1)}), 0.5);
}

Wire NanToNum(const Operation& op, Graph& g) {
  Wire x = op.In();
  if (!at::isFloatingType(x.dtype)) return x;
  const double most = x.dtype == at::kDouble
                          ? std::numeric_limits<double>::max()
                          : std::numeric_limits<float>::max();
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  x = g.Where(g.With("Equal", x, kInfinity),
              g.Number(op.Real("posinf", most), x.dtype), x);
  x = g.Where(g.With("Equal", x, -kInfinity),
              g.Number(op.Real("neginf", -most), x.dtype), x);
  return g.Where(g.Op("IsNaN", {x}), g.Number(op.Real("nan"), x.dtype), x);
}

void MapArithmetic(Mappings& m) {
  for (const auto& [name, type] :
       std::initializer_list<std::pair<const char*, const char*>>{
           {"mul", "Mul"},
           {"pow", "Pow"},
           {"maximum", "Max"},
           {"minimum", "Min"}}) {
    m.Add(name, [type = type](const Operation& op, Graph& g) {
      return g.Op(type, {Operand(op), Operand(op, 1)});
    });
  }
  m.Add("add sub rsub", [](const Operation& op, Graph& g) {
    const int first = op.name() == "rsub" ? 1 : 0;
    return g.Op(
        op.name() == "add" ? "Add" : "Sub",
        {Operand(op, first), Scaled(op, g, Operand(op, 1 - first), "alpha")});
  });
  m.Add("div floor_divide", Divide);
  m.Add("remainder", [](const Operation& op, Graph& g) {
    return Remainder(g, Operand(op), Operand(op, 1));
  });
  m.Add("fmod", [](const Operation& op, Graph& g) {
    return g.Op("Mod", {Operand(op), Operand(op, 1)}, {{"fmod", 1}});
  });
  m.Add("addcmul addcdiv", [](const Operation& op, Graph& g) {
    const Wire term = g.Op(op.name() == "addcmul" ? "Mul" : "Div",
                           {Operand(op, 1), Operand(op, 2)});
    return g.Op("Add", {Operand(op), Scaled(op, g, term, "value")});
  });
  m.Add("lerp", [](const Operation& op, Graph& g) {
    return g.Op("Add", {Operand(op),
                        g.Op("Mul", {g.Op("Sub", {Operand(op, 1), Operand(op)}),
                                     Operand(op, 2)})});
  });
  m.Add("clamp clamp_min clamp_max", [](const Operation& op, Graph& g) {
    return Clamp(op, g, "min", "max");
  });
  m.Add("nan_to_num", NanToNum);
}

void MapFunctions(Mappings& m) {
  for (const auto& [name, type] :
       std::initializer_list<std::pair<const char*, const char*>>{
           {"abs", "Abs"},
           {"neg", "Neg"},
           {"sign", "Sign"},
           {"exp", "Exp"},
           {"log", "Log"},
           {"sqrt", "Sqrt"},
           {"reciprocal", "Reciprocal"},
           {"sin", "Sin"},
           {"cos", "Cos"},
           {"tan", "Tan"},
           {"asin", "Asin"},
           {"acos", "Acos"},
           {"atan", "Atan"},
           {"sinh", "Sinh"},
           {"cosh", "Cosh"},
           {"tanh", "Tanh"},
           {"erf", "Erf"},
           {"sigmoid", "Sigmoid"},
           {"relu", "Relu"},
           {"mish", "Mish"},
           {"hardswish", "HardSwish"},
           {"selu", "Selu"}}) {
    m.Add(name, [type = type](const Operation& op, Graph& g) {
      return g.Op(type, {Operand(op)});
    });
  }
  m.Add("floor ceil round trunc", [](const Operation& op, Graph& g) {
    TORCH_CHECK(!op.Flag("decimals"), "ONNX rounds only to whole numbers");
    if (!at::isFloatingType(op.dtype())) return op.In();
    if (op.name() == "trunc") return Truncated(g, op.In());
    return g.Op(
        static_cast<char>(op.name()[0] - 'a' + 'A') + op.name().substr(1),
        {op.In()});
  });
  m.Add("rsqrt", [](const Operation& op, Graph& g) {
    return g.Op("Reciprocal", {g.Op("Sqrt", {Operand(op)})});
  });
  // In 64 bits these keep the digits of a small argument.
  m.Add("log1p", [](const Operation& op, Graph& g) {
    return g.Op("Log", {g.With("Add", op.In(0, at::kDouble), 1)});
  });
  m.Add("expm1", [](const Operation& op, Graph& g) {
    return g.With("Sub", g.Op("Exp", {op.In(0, at::kDouble)}), 1);
  });
  m.Add("log2 log10", [](const Operation& op, Graph& g) {
    return g.With("Div", g.Op("Log", {Operand(op)}),
                  op.name() == "log2" ? std::numbers::ln2 : std::numbers::ln10);
  });
}

void MapActivations(Mappings& m) {
  m.Add("gelu", Gelu);
  m.Add("silu", [](const Operation& op, Graph& g) {
    return g.Op("Mul", {op.In(), g.Op("Sigmoid", {op.In()})});
  });
  m.Add("leaky_relu", [](const Operation& op, Graph& g) {
    return g.Op("LeakyRelu", {op.In()}, {{"alpha", op.Real("negative_slope")}});
  });
  m.Add("elu", [](const Operation& op, Graph& g) {
    const Wire x = op.In();
    const Wire below = g.Op("Elu", {Scaled(op, g, x, "input_scale")},
                            {{"alpha", op.Real("alpha")}});
    return Scaled(op, g, g.Where(g.With("Greater", x, 0), x, below), "scale");
  });
  m.Add("hardsigmoid", [](const Operation& op, Graph& g) {
    return g.Op("HardSigmoid", {op.In()}, {{"alpha", 1.0 / 6}});
  });
  m.Add("hardtanh", [](const Operation& op, Graph& g) {
    return g.Op("Clip", {Operand(op), Operand(op, 1), Operand(op, 2)});
  });
  m.Add("softplus", [](const Operation& op, Graph& g) {
    const Wire scaled = Scaled(op, g, op.In(), "beta");
    return g.Where(g.With("Greater", scaled, op.Real("threshold")), op.In(),
                   g.With("Div", g.Op("Softplus", {scaled}), op.Real("beta")));
  });
  m.Add("log_sigmoid", [](const Operation& op, Graph& g) {
    return g.Op("Neg", {g.Op("Softplus", {g.Op("Neg", {op.In()})})});
  });
  m.Add("_prelu_kernel", [](const Operation& op, Graph& g) {
    return g.Op("PRelu", {op.In(), op.In(1)});
  });
  m.Add("glu", [](const Operation& op, Graph& g) {
    const std::vector<Wire> halves =
        g.Node("Split", {op.In()}, {op.dtype(), op.dtype()},
               {{"axis", op.Axis("dim")}, {"num_outputs", 2}});
    return g.Op("Mul", {halves[0], g.Op("Sigmoid", {halves[1]})});
  });
}

void MapLogic(Mappings& m) {
  for (const auto& [name, type] :
       std::initializer_list<std::pair<const char*, const char*>>{
           {"eq ne", "Equal"},
           {"lt", "Less"},
           {"le", "LessOrEqual"},
           {"gt", "Greater"},
           {"ge", "GreaterOrEqual"}}) {
    m.Add(name, [type = type](const Operation& op, Graph& g) {
      const at::ScalarType dtype = ComparedType(op);
      const Wire holds = g.Op(type, {op.In(0, dtype), op.In(1, dtype)});
      return op.name() == "ne" ? g.Op("Not", {holds}) : holds;
    });
  }
  for (const auto& [name, type] :
       std::initializer_list<std::pair<const char*, std::string>>{
           {"logical_and bitwise_and", "And"},
           {"logical_or bitwise_or", "Or"},
           {"logical_xor bitwise_xor", "Xor"},
           {"logical_not bitwise_not", "Not"}}) {
    m.Add(name, [type = type](const Operation& op, Graph& g) {
      const at::ScalarType dtype =
          op.name().starts_with("logical") ? at::kBool : op.dtype();
      std::vector<Wire> operands = {op.In(0, dtype)};
      if (op.has(1)) operands.push_back(op.In(1, dtype));
      return g.Op(dtype == at::kBool ? type : "Bitwise" + type, operands);
    });
  }
  m.Add("isnan", [](const Operation& op, Graph& g) {
    return g.Op("IsNaN", {op.In(0, at::kFloat)});
  });
  m.Add("where", [](const Operation& op, Graph& g) {
    return g.Where(op.In(), Operand(op, 1), Operand(op, 2));
  });
  m.Add("masked_fill", [](const Operation& op, Graph& g) {
    return g.Where(op.In(1), Operand(op, 2), Operand(op));
  });
}

}  // namespace

void MapElementwise(Mappings& mappings) {
  MapArithmetic(mappings);
  MapFunctions(mappings);
  MapActivations(mappings);
  MapLogic(mappings);
}

}  // namespace sconce::internal::to_onnx
