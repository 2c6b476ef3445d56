#include "sconce/modules/exported/program.h"

#include <algorithm>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sconce/base/context.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/memory_file.h"
#include "sconce/checkpoint/formats/torch/exported_tensors.h"
#include "sconce/checkpoint/formats/torch/torch_zip.h"
#include "sconce/modules/exported/read_graph.h"
#include "sconce/modules/tree/tree.h"

namespace sconce::internal::exported {
namespace {

using Json = nlohmann::json;

constexpr int kSchemaVersion = 8;
constexpr int kMostNesting = 32;

// Returns the keys of a dictionary, named tuple or dataclass, or else the
// indices.
std::vector<std::string> KeysOf(const Json& container, const Json& module) {
  const std::size_t count = container.at("children_spec").size();
  const Json& context = container.at("context");
  const Json parsed =
      Json::parse(context.is_string() ? context.get<std::string>() : "",
                  nullptr, /*allow_exceptions=*/false);
  const Json* keys =
      parsed.is_array() && !parsed.empty() && parsed[0].is_array() ? &parsed[0]
                                                                   : &parsed;
  if (container.at("type") == "collections.namedtuple")
    keys = &module.at("treespec_namedtuple_fields")
                .at(context.get<std::string>())
                .at("field_names");
  std::vector<std::string> names;
  for (std::size_t i = 0; i < count; ++i) {
    const bool has_key =
        keys->is_array() && keys->size() == count && (*keys)[i].is_primitive();
    if (has_key && (*keys)[i].is_string()) {
      names.push_back((*keys)[i]);
    } else {
      names.push_back(has_key ? (*keys)[i].dump() : absl::StrCat(i));
    }
  }
  return names;
}

void AddLeaves(const Json& tree, const std::string& path, const Json& module,
               int depth, std::vector<std::string>& leaves) {
  constexpr std::size_t kMostPathBytes = 1024;
  TORCH_CHECK(depth <= kMostNesting && path.size() <= kMostPathBytes,
              "its inputs or outputs nest more than ", kMostNesting,
              " deep, or have very long names");
  if (tree.at("type").is_null()) {
    leaves.push_back(path);
    return;
  }
  const std::vector<std::string> keys = KeysOf(tree, module);
  for (std::size_t i = 0; i < keys.size(); ++i)
    AddLeaves(tree["children_spec"].at(i), JoinPath(path, keys[i]), module,
              depth + 1, leaves);
}

class Reader {
 public:
  explicit Reader(const Json& root)
      : root_(root),
        module_(root.at("graph_module")),
        graph_(module_.at("graph")),
        call_(module_.at("module_call_graph").at(0).at("signature")) {}

  Program Read(const TensorDict& weights, const TensorDict& constants,
               const TensorDict* sample) && {
    program_.graph = ReadGraph(graph_);
    for (const Json& entry : module_["module_call_graph"])
      program_.modules.push_back(entry.at("fqn"));
    ReadInputs(weights, constants, sample);
    ReadOutputs();
    return std::move(program_);
  }

 private:
  std::vector<std::string> Leaves(const char* spec) const {
    std::vector<std::string> leaves;
    AddLeaves(Json::parse(call_.at(spec).get<std::string>()).at(1), "", module_,
              0, leaves);
    return leaves;
  }

  // A positional argument's path is "0.INDEX", and a keyword argument's is
  // "1.NAME".
  std::string InputName(std::string_view path) const {
    if (absl::ConsumePrefix(&path, "1.") || !absl::ConsumePrefix(&path, "0."))
      return std::string(path);
    const std::string_view first = path.substr(0, path.find('.'));
    const Json& names = call_.at("forward_arg_names");
    std::size_t index = 0;
    if (!absl::SimpleAtoi(first, &index) || index >= names.size())
      return std::string(path);
    return absl::StrCat(names.at(index).get<std::string>(),
                        path.substr(first.size()));
  }

  Dimension DimensionOf(const Json& size) const {
    if (size.contains("as_int")) return {.size = size["as_int"]};
    const Json& formula = size.at("as_expr");
    Dimension dimension = {.is_dynamic = true};
    if (formula.at("hint").contains("as_int"))
      dimension.size = formula["hint"]["as_int"];
    const std::string text = formula.at("expr_str");
    std::string_view symbol = text;
    if (!absl::ConsumePrefix(&symbol, "Symbol('")) return dimension;
    dimension.symbol = symbol.substr(0, symbol.find('\''));
    const Json& ranges = root_.at("range_constraints");
    if (const auto range = ranges.find(dimension.symbol);
        range != ranges.end()) {
      if (range->at("min_val").is_number())
        dimension.min = range->at("min_val");
      if (range->at("max_val").is_number())
        dimension.max = range->at("max_val");
    }
    return dimension;
  }

  const Json& MetaOf(const Json& tensor) const {
    return graph_.at("tensor_values").at(tensor.at("name").get<std::string>());
  }

  Port PortOf(std::string name, std::size_t position,
              const Json& tensor) const {
    const Json& meta = MetaOf(tensor);
    Port port = {.name = std::move(name),
                 .position = position,
                 .dtype = ExportedScalarType(meta.at("dtype"))};
    for (const Json& size : meta.at("sizes"))
      port.shape.push_back(DimensionOf(size));
    return port;
  }

  void ReadInputs(const TensorDict& weights, const TensorDict& constants,
                  const TensorDict* sample) {
    const Json& specs = module_.at("signature").at("input_specs");
    TORCH_CHECK(specs.size() == program_.graph.inputs.size(),
                "its signature does not fit its graph");
    const std::vector<std::string> paths = Leaves("in_spec");
    std::size_t leaf = 0;
    for (std::size_t i = 0; i < specs.size(); ++i) {
      const Json& spec = specs.at(i);
      const auto add = [&](State::Kind kind, const Json& source,
                           const char* name) {
        State& state = program_.state.emplace_back(
            State{.kind = kind, .name = source.at(name), .position = i});
        state.tensor =
            (state.is_in_state_dict() ? weights : constants).at(state.name);
        state.requires_grad =
            kind == State::Kind::kParameter &&
            MetaOf(source.at("arg")).at("requires_grad") == true;
      };
      if (spec.contains("parameter")) {
        add(State::Kind::kParameter, spec["parameter"], "parameter_name");
      } else if (spec.contains("buffer")) {
        add(spec["buffer"].at("persistent") == true
                ? State::Kind::kBuffer
                : State::Kind::kTransientBuffer,
            spec["buffer"], "buffer_name");
      } else if (spec.contains("tensor_constant")) {
        add(State::Kind::kConstant, spec["tensor_constant"],
            "tensor_constant_name");
      } else {
        TORCH_CHECK(
            (spec.contains("user_input") || spec.contains("constant_input")) &&
                leaf < paths.size(),
            "it takes an object that only Python can make");
        const std::string& path = paths[leaf++];
        if (program_.graph.inputs[i] == kNoValue) continue;
        const Json& argument = spec.at("user_input").at("arg");
        const std::string name = InputName(path);
        TORCH_CHECK(argument.contains("as_tensor"), "its input ", name,
                    " is a number that varies; make it a tensor");
        program_.inputs.push_back(PortOf(name, i, argument["as_tensor"]));
        if (sample == nullptr) continue;
        TORCH_CHECK(sample->contains(path), "it holds no example of its input ",
                    name);
        program_.sample.Set(name, sample->at(path));
      }
    }
  }

  void ReadOutputs() {
    const Json& specs = module_["signature"].at("output_specs");
    TORCH_CHECK(specs.size() == program_.graph.outputs.size(),
                "its signature does not fit its graph");
    const std::vector<std::string> paths = Leaves("out_spec");
    std::map<std::string, State*> state;
    for (State& one : program_.state) state[one.name] = &one;
    std::size_t leaf = 0;
    for (std::size_t i = 0; i < specs.size(); ++i) {
      const Json& spec = specs.at(i);
      if (spec.contains("buffer_mutation")) {
        state.at(spec["buffer_mutation"].at("buffer_name"))->update = i;
      } else if (spec.contains("parameter_mutation")) {
        state.at(spec["parameter_mutation"].at("parameter_name"))->update = i;
      } else if (!spec.contains("user_input_mutation")) {
        TORCH_CHECK(spec.contains("user_output") && leaf < paths.size(),
                    "it computes its own gradients or has side effects; export "
                    "only the forward pass");
        const std::string& path = paths[leaf++];
        const Json& argument = spec["user_output"].at("arg");
        if (argument.contains("as_tensor"))
          program_.outputs.push_back(
              PortOf(path.empty() ? "output" : path, i, argument["as_tensor"]));
      }
    }
  }

  const Json& root_;
  const Json& module_;
  const Json& graph_;
  const Json& call_;
  Program program_;
};

TensorDict SampleIn(std::string bytes) {
  if (bytes.empty()) return {};
  const MemoryFile file(std::move(bytes));
  return OrThrow(ReadCatalog(OrThrow(CatalogTorchZip(file)), {})).tensors;
}

}  // namespace

void CheckBatchIsDynamic(const Port& port) {
  TORCH_CHECK(!port.shape.empty() && !port.shape[0].symbol.empty() &&
                  port.shape[0].min <= kLeastProven,
              "path: the first dimension of ", port.name,
              " is not free, so a smaller batch would fail; export with an "
              "example of at least 2 samples, and "
              "dynamic_shapes=({0: torch.export.Dim.DYNAMIC},) for each input");
}

std::string ChooseOutput(const Program& program, const std::string& name,
                         bool scalar) {
  std::vector<std::string> fitting;
  for (const Port& port : program.outputs) {
    if (port.shape.empty() == scalar && at::isFloatingType(port.dtype))
      fitting.push_back(port.name);
  }
  if (std::ranges::count(fitting, name) > 0) return name;
  return fitting.size() == 1 ? fitting.front() : "";
}

Program ReadProgram(const ReadableFile& file, bool with_sample) {
  ExportedArchive archive = OrThrow(OpenExportedArchive(file, with_sample));
  const TensorDict sample = SampleIn(std::move(archive.sample_inputs));
  try {
    const Json root = Json::parse(archive.program);
    const int version = root.at("schema_version").at("major");
    TORCH_CHECK(version == kSchemaVersion, "its schema has version ", version,
                ", but only ", kSchemaVersion,
                " is supported, which PyTorch 2.11 to 2.13 write");
    return Reader(root).Read(
        OrThrow(ReadCatalog(archive.weights, {})).tensors,
        OrThrow(ReadCatalog(archive.constants, {})).tensors,
        with_sample ? &sample : nullptr);
  } catch (const Json::exception& error) {
    throw StatusError(absl::DataLossError(
        absl::StrCat("its graph is damaged: ",
                     std::string_view(error.what()).substr(0, 200))));
  }
}

Program ReadProgram(const std::filesystem::path& path, bool with_sample) {
  const std::unique_ptr<ReadableFile> file =
      OrThrow(LocalFileSystem().OpenForReading(path));
  Program program;
  InContext(path.string(), [&] { program = ReadProgram(*file, with_sample); });
  return program;
}

}  // namespace sconce::internal::exported
