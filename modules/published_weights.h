#ifndef SCONCE_MODULES_PUBLISHED_WEIGHTS_H_
#define SCONCE_MODULES_PUBLISHED_WEIGHTS_H_

#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace sconce {

// How the files that others publish differ from a module's own `StateDict`.
// A tied weight needs no entry, since it loads under any one of its names.
struct PublishedLayout {
  // Each side has one `*`, which stands for the same text in both:
  // {"*", "bert.*"} or {"*.gamma", "*.weight"}.
  struct Rename {
    std::string from;
    std::string to;
  };

  // A choice that changes the results, but no tensor's shape.
  struct Setting {
    using Value = std::variant<bool, double, std::string>;

    // The field of the module's config, for the error. Empty if there is none.
    std::string field;
    // Where config.json may state it, with dots for nesting.
    std::vector<std::string> keys;
    // What the module does, in each of the ways that the file may say it.
    std::vector<Value> values;
    // What a Transformers config.json means by having none of the keys.
    std::optional<Value> implied = std::nullopt;
    // If set, the setting applies only to files with this model_type.
    // NOLINTNEXTLINE(readability-redundant-member-init): it may be left out.
    std::string model_type = {};
    // What null means, if that is not the same as no key.
    std::optional<Value> if_null = std::nullopt;
  };

  // For the file's names that the module lacks. Any of them may apply, in this
  // order, and they count only if they lead to one of the module's names.
  std::vector<Rename> renames;
  // Shell patterns for the file's names that may be left over after that.
  std::vector<std::string> ignored;
  // Paths of modules, such as "fc", that keep their fresh values, with a
  // warning, if the file lacks them or has them for another number of outputs.
  std::vector<std::string> replaceable_heads;
  // It is an error if the config.json beside the weights contradicts one.
  std::vector<Setting> settings;
};

// A second base for a module that loads a downloaded model's folder as it is.
// LoadWeights honours it. Resuming from a checkpoint does not, and is strict.
class PublishedWeights {
 public:
  virtual ~PublishedWeights() = default;

  virtual PublishedLayout published_layout() const = 0;
};

}  // namespace sconce

#endif  // SCONCE_MODULES_PUBLISHED_WEIGHTS_H_
