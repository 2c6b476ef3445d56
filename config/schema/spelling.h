#ifndef SCONCE_CONFIG_SCHEMA_SPELLING_H_
#define SCONCE_CONFIG_SCHEMA_SPELLING_H_

#include <string>
#include <string_view>
#include <vector>

namespace sconce {

// Returns "; did you mean NAME?" for the name nearest to `word`, if one is
// near.
std::string SuggestSpelling(std::string_view word,
                            const std::vector<std::string>& names);

}  // namespace sconce

#endif  // SCONCE_CONFIG_SCHEMA_SPELLING_H_
