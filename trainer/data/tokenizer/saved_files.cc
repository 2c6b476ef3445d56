#include "sconce/trainer/data/tokenizer/saved_files.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "sconce/base/files.h"
#include "sconce/base/json_object.h"
#include "sconce/base/status.h"
#include "sconce/base/text_decoder.h"

namespace sconce::internal::tokenizer {
namespace {

constexpr char kDescription[] = "tokenizer.json";

// Casting a larger number to an id would be undefined. A length of 1e30 stands
// for no limit, and still does.
void ClampNumbers(Json& json) {
  constexpr double kMost = std::numeric_limits<std::int32_t>::max();
  if (json.is_number_float())
    json = std::clamp(json.get<double>(), -kMost, kMost);
  if (!json.is_structured()) return;
  for (Json& part : json) ClampNumbers(part);
}

Json Parsed(const SavedFiles& files, const std::string& name) {
  if (!files.contains(name)) return Json::object();
  Json json = OrThrow(ParseJsonObject(files.at(name), name));
  ClampNumbers(json);
  return json;
}

Json ConfigIn(const SavedFiles& files) {
  Json config = Parsed(files, "special_tokens_map.json");
  config.update(Parsed(files, "tokenizer_config.json"));
  return config;
}

// A token is its text, or an object with that.
std::string TextOf(const Json& token) {
  return token.is_object() ? token.at("content") : token;
}

Json BertDescription(const SavedFiles& files, const Json& config) {
  Json vocabulary = Json::object();
  const std::string text = OrThrow(DecodeText(files.at("vocab.txt")));
  int id = 0;
  for (const std::string_view line :
       absl::StrSplit(absl::StripSuffix(text, "\n"), '\n'))
    vocabulary[absl::StripSuffix(line, "\r")] = id++;
  Json named;
  Json added = Json::array();
  for (const std::string name : {"pad", "unk", "cls", "sep", "mask"}) {
    const std::string token =
        TextOf(ValueOr<Json>(config, (name + "_token").c_str(),
                             "[" + absl::AsciiStrToUpper(name) + "]"));
    if (!vocabulary.contains(token)) Refuse("vocab.txt lacks ", token);
    named[name] = Json::array({token, vocabulary[token].get<unsigned>()});
    added.push_back(
        {{"content", token}, {"id", vocabulary[token]}, {"special", true}});
  }
  for (const Json more = Parsed(files, "added_tokens.json");
       const auto& [token, number] : more.items())
    added.push_back({{"content", token}, {"id", number}});
  return {
      {"added_tokens", added},
      {"normalizer", {{"type", "BertNormalizer"}}},
      {"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
      {"post_processor",
       {{"type", "BertProcessing"},
        {"cls", named["cls"]},
        {"sep", named["sep"]}}},
      {"decoder", {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}}},
      {"model",
       {{"vocab", vocabulary},
        {"unk_token", named["unk"][0]},
        {"continuing_subword_prefix", "##"},
        {"max_input_chars_per_word", 100}}}};
}

// Puts a token at one end of the template for a single text, or takes it away.
void SetEnd(std::vector<TokenizerSettings::Piece>& pieces, std::int32_t id,
            bool is_wanted, bool at_front) {
  if (id < 0 || pieces.empty()) return;
  const auto end = at_front ? pieces.begin() : pieces.end() - 1;
  if (end->id == id && !is_wanted)
    pieces.erase(end);
  else if (end->id != id && is_wanted)
    pieces.insert(at_front ? pieces.begin() : pieces.end(), {id});
}

std::string ChatTemplateIn(const SavedFiles& files, const Json& config) {
  if (files.contains("chat_template.jinja"))
    return OrThrow(DecodeText(files.at("chat_template.jinja")));
  const Json given = ValueOr<Json>(config, "chat_template", "");
  if (given.is_string()) return given;
  const auto usual = std::ranges::find_if(
      given, [](const Json& one) { return one.at("name") == "default"; });
  return usual == given.end() ? "" : usual->at("template");
}

}  // namespace

SavedFiles ReadSavedFiles(const std::filesystem::path& path) {
  FileSystem& disk = LocalFileSystem();
  const bool is_folder = OrThrow(disk.KindOf(path)) == FileKind::kFolder;
  SavedFiles files;
  if (!is_folder)
    files[kDescription] = OrThrow(ReadFile(disk, path, kMostJsonBytes));
  for (const std::string name :
       {kDescription, "tokenizer_config.json", "special_tokens_map.json",
        "chat_template.jinja", "generation_config.json", "vocab.txt",
        "added_tokens.json"}) {
    if (name == "vocab.txt" && files.contains(kDescription)) break;
    const std::filesystem::path file =
        (is_folder ? path : path.parent_path()) / name;
    if (!files.contains(name) && OrThrow(disk.KindOf(file)) == FileKind::kFile)
      files[name] = OrThrow(ReadFile(disk, file, kMostJsonBytes));
  }
  if (!files.contains(kDescription) && !files.contains("vocab.txt"))
    Refuse(
        path.string(),
        ": has no tokenizer.json; AutoTokenizer's save_pretrained writes one");
  return files;
}

Json DescriptionIn(const SavedFiles& files) {
  const Json config = ConfigIn(files);
  Json description = files.contains(kDescription)
                         ? Parsed(files, kDescription)
                         : BertDescription(files, config);
  const auto take = [&](const char* stage, const char* type, const char* key,
                        const char* theirs) {
    Json& step = description[stage];
    if (step.is_object() && step["type"] == type &&
        ValueOr(config, theirs, Json()).is_boolean())
      step[key] = config[theirs];
  };
  take("normalizer", "BertNormalizer", "lowercase", "do_lower_case");
  take("normalizer", "BertNormalizer", "strip_accents", "strip_accents");
  take("normalizer", "BertNormalizer", "handle_chinese_chars",
       "tokenize_chinese_chars");
  take("pre_tokenizer", "ByteLevel", "add_prefix_space", "add_prefix_space");
  if (ValueOr(config, "split_special_tokens", false))
    Refuse("split_special_tokens is not supported");
  return description;
}

void ReadSettings(const SavedFiles& files, const Vocabulary& tokens,
                  TokenizerSettings& settings) {
  const Json config = ConfigIn(files);
  for (const auto& [name, token] : config.items()) {
    if (name.ends_with("_token") && (token.is_string() || token.is_object()))
      settings.named_tokens[name] = TextOf(token);
  }
  // The defaults are those of Transformers' classes for the families.
  const auto id_of = [&](const char* name,
                         std::initializer_list<const char*> usual) {
    std::int32_t id = settings.named_tokens.contains(name)
                          ? tokens.Find(settings.named_tokens[name])
                          : -1;
    for (const char* const token : usual) id = id < 0 ? tokens.Find(token) : id;
    return id;
  };
  if (const std::int32_t id = id_of("pad_token", {"[PAD]", "<pad>"}); id >= 0)
    settings.padding = id;
  if (const std::int32_t id = id_of("eos_token", {"<|endoftext|>", "</s>"});
      id >= 0)
    settings.ends = {id};
  for (const Json ends = ValueOr(Parsed(files, "generation_config.json"),
                                 "eos_token_id", Json());
       const Json& id : ends) {
    if (id >= 0 && id < settings.size) settings.ends.push_back(id);
  }
  for (const std::string end : {"bos", "eos"}) {
    const Json adds =
        ValueOr(config, ("add_" + end + "_token").c_str(), Json());
    if (adds.is_boolean())
      SetEnd(settings.single, id_of((end + "_token").c_str(), {}), adds,
             /*at_front=*/end == "bos");
  }
  // A huge number stands for no limit.
  const double most =
      ValueOr(config, "model_max_length", ValueOr(config, "max_len", 0.0));
  if (most >= 1 && most < 1e9)
    settings.max_length = static_cast<std::int64_t>(most);
  settings.cuts_the_start =
      ValueOr<std::string>(config, "truncation_side", "") == "left";
  settings.chat_template = ChatTemplateIn(files, config);
}

}  // namespace sconce::internal::tokenizer
