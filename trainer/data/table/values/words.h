// Compares and shows the text of names and cells, which is UTF-8.

#ifndef SCONCE_TRAINER_DATA_TABLE_VALUES_WORDS_H_
#define SCONCE_TRAINER_DATA_TABLE_VALUES_WORDS_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace sconce::internal {

// Removes what a reader would not see: padding, runs and kinds of space,
// control characters, and accents stored apart from their letters.
std::string Tidy(std::string_view text);

// The same for texts that differ only in tidiness, letter case or width.
std::string Fold(std::string_view text);

// As Fold, and without spaces and underscores.
std::string NameKey(std::string_view name);

// In lower case: "bodyMass (g)" gives "body", "mass" and "g".
std::vector<std::string> WordsOf(std::string_view name);

// Whether a column's name ends in a word such as "id".
bool NamesIdentifiers(std::string_view name);

// In any case of ASCII letters.
bool IsOneOf(std::string_view word,
             std::initializer_list<std::string_view> words);

// For a message: in quotes, on one line, and cut if it is long.
std::string Quoted(std::string_view text);

// Up to ten of them so, with commas between.
std::string QuotedList(const std::vector<std::string>& texts);

// "1 row", "2 rows".
std::string Counted(std::int64_t count, std::string_view noun);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_VALUES_WORDS_H_
