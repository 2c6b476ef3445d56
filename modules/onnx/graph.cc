#include "sconce/modules/onnx/graph.h"

#include <ATen/ATen.h>
#include <onnx/defs/attr_proto_util.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace sconce::internal::to_onnx {

int OnnxType(at::ScalarType dtype) {
  using Proto = onnx::TensorProto;
  static const auto& types = *new std::map<at::ScalarType, int>{
      {at::kFloat, Proto::FLOAT},  {at::kDouble, Proto::DOUBLE},
      {at::kHalf, Proto::FLOAT16}, {at::kBFloat16, Proto::BFLOAT16},
      {at::kLong, Proto::INT64},   {at::kInt, Proto::INT32},
      {at::kShort, Proto::INT16},  {at::kChar, Proto::INT8},
      {at::kByte, Proto::UINT8},   {at::kBool, Proto::BOOL}};
  const auto found = types.find(dtype);
  TORCH_CHECK(found != types.end(), "ONNX cannot compute with ", dtype);
  return found->second;
}

std::vector<Wire> Graph::Node(const std::string& type,
                              const std::vector<Wire>& inputs,
                              const std::vector<at::ScalarType>& results,
                              const Attributes& attributes) {
  onnx::NodeProto& node = *proto_.add_node();
  node.set_op_type(type);
  node.set_name(absl::StrCat(type, "_", proto_.node_size()));
  for (const Wire& input : inputs) node.add_input(input.name);
  // ONNX Runtime's fusions count the inputs.
  while (node.input().rbegin()->empty()) node.mutable_input()->RemoveLast();
  for (const auto& [name, attribute] : attributes) {
    *node.add_attribute() = std::visit(
        [&key = name]<typename T>(const T& value) {
          return onnx::MakeAttribute(
              key,
              std::conditional_t<std::is_same_v<T, double>, float, T>(value));
        },
        attribute);
  }
  std::vector<Wire> wires;
  for (const at::ScalarType dtype : results) {
    wires.push_back({NewName(node.name()), dtype});
    node.add_output(wires.back().name);
  }
  return wires;
}

Wire Graph::Op(const std::string& type, const std::vector<Wire>& inputs,
               const Attributes& attributes) {
  const bool compares = type == "Equal" || type.starts_with("Less") ||
                        type.starts_with("Greater") || type.starts_with("Is");
  return Node(type, inputs, {compares ? at::kBool : inputs.at(0).dtype},
              attributes)[0];
}

Wire Graph::Constant(const at::Tensor& tensor, const std::string& name) {
  const at::Tensor dense = tensor.detach().contiguous();
  const auto add = [&] {
    constants_.emplace_back(
        NewName(name.empty() ? absl::StrCat("constant_", constants_.size())
                             : name),
        dense);
    return Wire{constants_.back().first, dense.scalar_type()};
  };
  if (!name.empty() || dense.numel() > 16) return add();
  Wire& wire = small_constants_[absl::StrCat(
      c10::toString(dense.scalar_type()), absl::StrJoin(dense.sizes(), ","),
      ":",
      std::string_view(static_cast<const char*>(dense.const_data_ptr()),
                       dense.nbytes()))];
  if (wire.name.empty()) wire = add();
  return wire;
}

Wire Graph::Number(const at::Scalar& value, at::ScalarType dtype) {
  return Constant(at::scalar_tensor(value, value.type()).to(dtype));
}

Wire Graph::List(const Ints& values) {
  return Constant(at::tensor(values, at::kLong));
}

Wire Graph::Cast(const Wire& x, at::ScalarType dtype) {
  if (x.dtype == dtype) return x;
  return Node("Cast", {x}, {dtype}, {{"to", OnnxType(dtype)}})[0];
}

Wire Graph::With(const std::string& type, const Wire& x,
                 const at::Scalar& number) {
  return Op(type, {x, Number(number, x.dtype)});
}

Wire Graph::Where(const Wire& condition, const Wire& yes, const Wire& no) {
  // ONNX Runtime chooses among no booleans.
  const at::ScalarType dtype = yes.dtype == at::kBool ? at::kInt : yes.dtype;
  return Cast(
      Node("Where",
           {Cast(condition, at::kBool), Cast(yes, dtype), Cast(no, dtype)},
           {dtype})[0],
      yes.dtype);
}

Wire Graph::Reduce(const std::string& type, const Wire& x, const Ints& axes,
                   bool keeps_axes) {
  return Op(type, {x, List(axes)}, {{"keepdims", keeps_axes ? 1 : 0}});
}

Wire Graph::Unsqueeze(const Wire& x, const Ints& axes) {
  return axes.empty() ? x : Op("Unsqueeze", {x, List(axes)});
}

Wire Graph::Squeeze(const Wire& x, const Ints& axes) {
  return axes.empty() ? x : Op("Squeeze", {x, List(axes)});
}

Wire Graph::Transpose(const Wire& x, std::int64_t rank, std::int64_t a,
                      std::int64_t b) {
  if (a == b) return x;
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.at(a), order.at(b));
  return Op("Transpose", {x}, {{"perm", order}});
}

Wire Graph::Slice(const Wire& x, std::int64_t axis, std::int64_t start,
                  std::int64_t end, std::int64_t step) {
  return Op("Slice",
            {x, List({start}), List({end}), List({axis}), List({step})});
}

Wire Graph::Concat(const std::vector<Wire>& parts, std::int64_t axis) {
  return parts.size() == 1 ? parts[0] : Op("Concat", parts, {{"axis", axis}});
}

Wire Graph::Shape(const Wire& x) { return Node("Shape", {x}, {at::kLong})[0]; }

Wire Graph::Size(const Wire& x, std::int64_t axis) {
  return Op("Gather", {Shape(x), List({axis})});
}

Wire Graph::Range(const Wire& count) {
  return Op("Range",
            {Number(0, at::kLong), Squeeze(count, {0}), Number(1, at::kLong)});
}

void Graph::Prune() {
  std::set<std::string> read;
  for (const onnx::ValueInfoProto& output : proto_.output())
    read.insert(output.name());
  const auto is_needed = [&](const onnx::NodeProto& node) {
    return std::ranges::any_of(node.output(), [&](const std::string& name) {
      return read.contains(name);
    });
  };
  for (const onnx::NodeProto& node : std::views::reverse(proto_.node())) {
    if (is_needed(node)) read.insert(node.input().begin(), node.input().end());
  }
  google::protobuf::erase_if(*proto_.mutable_node(), std::not_fn(is_needed));
  google::protobuf::erase_if(*proto_.mutable_input(), [&](const auto& input) {
    return !read.contains(input.name());
  });
  std::erase_if(constants_, [&](const auto& constant) {
    return !read.contains(constant.first);
  });
}

std::string Graph::NewName(const std::string& wanted) {
  std::string name = wanted;
  for (int number = 2; !names_.insert(name).second; ++number)
    name = absl::StrCat(wanted, "_", number);
  return name;
}

}  // namespace sconce::internal::to_onnx
